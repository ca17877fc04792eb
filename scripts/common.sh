# shellcheck shell=bash
# What the scripts share. Source it.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/frazil
JOBS=$(nproc)
MINIO_PACKAGE=minio-server=2025.01.20.14.49.07

# Debian's own Python, rather than whichever one a version manager put first.
PYTHON=python3
if [[ -e /etc/debian_version ]]; then
    PYTHON=/usr/bin/python3
fi

say() {
    echo "==> $*" >&2
}

die() {
    echo "error: $*" >&2
    exit 1
}

has_command() {
    PATH=$PATH:/usr/sbin command -v "$1" >/dev/null
}

# is_present KIND NAME: the last two columns of packages.txt. Commas separate alternatives.
is_present() {
    local name
    for name in ${2//,/ }; do
        case $1 in
        command) has_command "$name" ;;
        module) pkg-config --exists "$name" ;;
        header) cc -E -include "$name" - </dev/null ;;
        python) "$PYTHON" -c "import $name" ;;
        file) test -e "$name" ;;
        esac &>/dev/null && return
    done
    return 1
}

# missing_packages GROUP...
missing_packages() {
    local group package kind name
    while read -r group package kind name; do
        if [[ " $* " == *" $group "* ]] && ! is_present "$kind" "$name"; then
            echo "$package"
        fi
    done <"$ROOT/scripts/packages.txt"
}

# install_packages GROUP...: installs what is missing, or else names it and fails.
install_packages() {
    local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    has_command apt-get || die "install what Debian calls: ${missing[*]}"
    if ((EUID != 0)); then
        has_command sudo || die "as root, run: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    say "Installing ${missing[*]}"
    # One unreachable source fails the update, though the others may hold all that we need.
    "${apt[@]}" update >&2 || true
    "${apt[@]}" install --no-install-recommends "${missing[@]}" >&2 ||
        die "could not install: ${missing[*]}"
}

# configure FOLDER [CMAKE OPTION...]
configure() {
    CMAKE_GENERATOR=Ninja cmake -S "$ROOT" -B "$ROOT/$1" --log-level=WARNING "${@:2}" >&2
}

# compile FOLDER [CMAKE BUILD OPTION...]
compile() {
    say "Building $1/"
    cmake --build "$ROOT/$1" --parallel "$JOBS" "${@:2}" >&2
}

configure_sanitized() {
    configure build-asan -DCMAKE_BUILD_TYPE=Debug -DFRAZIL_SANITIZE=address,undefined \
        -DFRAZIL_TESTS=ON -DFRAZIL_WERROR=ON
}

# install_once FOLDER COMMAND...: runs `COMMAND... FOLDER` unless it has succeeded before.
install_once() {
    mkdir -p "$CACHE"
    (
        flock 9
        [[ ! -e $1/.installed ]] || exit 0
        say "Installing into $1"
        rm -rf "$1"
        "${@:2}" "$1" >&2
        touch "$1/.installed"
    ) 9>"$1.lock"
}

# A short name for the contents of some files, so that a changed pin gets a fresh folder.
digest() {
    cat "$@" | sha256sum | cut -c1-12
}

make_venv() {
    "$PYTHON" -m venv "$1"
    "$1/bin/pip" install --quiet --requirement "$ROOT/tests/requirements.txt"
}

# Sets VENV.
install_python_tools() {
    "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        die "the tests need Python 3.11 or later"
    VENV=$CACHE/venv-$(digest "$ROOT/tests/requirements.txt")
    install_once "$VENV" make_venv
}

# make_layer PIP_ARGUMENT... FOLDER: a venv that sees the main one, and overrides or adds to it.
make_layer() {
    local folder=${*: -1} where='import sysconfig; print(sysconfig.get_path("purelib"))'
    "$PYTHON" -m venv "$folder"
    "$VENV/bin/python" -c "$where" >"$("$folder/bin/python" -c "$where")/main.pth"
    "$folder/bin/pip" install --quiet "${@:1:$#-1}"
}

make_minio() {
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$1" \
        "$MINIO_PACKAGE"
}

has_minio() {
    [[ -n ${FRAZIL_MINIO:-} ]] || command -v minio >/dev/null
}

# Does nothing where there is no micromamba.
install_minio() {
    if ! has_minio && command -v micromamba >/dev/null; then
        install_once "$CACHE/${MINIO_PACKAGE/=/-}" make_minio
        export FRAZIL_MINIO=$CACHE/${MINIO_PACKAGE/=/-}/bin/minio
    fi
}
