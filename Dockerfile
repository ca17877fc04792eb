# docker build -t frazil .
# docker run -p 127.0.0.1:8181:8181 -v frazil:/var/lib/frazil -e FRAZIL_NO_AUTH=true frazil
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
# The server listens beyond loopback only if the operator also passes FRAZIL_NO_AUTH=true.
ENV FRAZIL_DATA_DIR=/var/lib/frazil FRAZIL_LISTEN=0.0.0.0:8181
VOLUME /var/lib/frazil
EXPOSE 8181
ENTRYPOINT ["frazil"]
CMD ["serve"]
