# docker build -t frazil .
# docker run -p 127.0.0.1:8181:8181 -v frazil:/var/lib/frazil frazil
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
COPY scripts/common.sh scripts/packages.txt scripts/
RUN bash -c 'source scripts/common.sh && install_packages build'
COPY . .
RUN scripts/build && strip build/frazil
# The packages that hold the libraries which the program links to.
RUN objdump -p build/frazil | awk '$1 == "NEEDED" { print "*/" $2 }' | xargs dpkg -S \
    | grep -v '^diversion' | cut -d: -f1 | sort -u >runtime-packages

FROM ${BASE}
COPY --from=build /src/runtime-packages /tmp/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs -a /tmp/runtime-packages \
        apt-get install -y --no-install-recommends ca-certificates tzdata \
    && apt-get clean && rm -rf /var/lib/apt/lists/* /tmp/runtime-packages \
    && useradd --uid 10001 --user-group --home-dir /var/lib/frazil frazil \
    && install -d -o frazil -g frazil /var/lib/frazil
COPY --from=build /src/build/frazil /usr/local/bin/

USER 10001:10001
# Given neither FRAZIL_ROOT_CREDENTIAL nor FRAZIL_NO_AUTH, the first start prints a root credential.
ENV FRAZIL_DATA_DIR=/var/lib/frazil FRAZIL_LISTEN=0.0.0.0:8181 FRAZIL_GENERATE_ROOT=true
VOLUME /var/lib/frazil
EXPOSE 8181
HEALTHCHECK --interval=10s --timeout=15s --start-period=30s CMD ["frazil", "health"]
ENTRYPOINT ["frazil"]
CMD ["serve"]
