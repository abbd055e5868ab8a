# Sourced by the scripts: finds the checkout, creates conda environments and builds.
# shellcheck shell=bash

set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." >/dev/null && pwd -P)
TOOLCHAIN=$ROOT/.toolchain
BUILD=$ROOT/build

# Packages in ~/.local would shadow the environment's own.
export PYTHONNOUSERSITE=1

announce() { echo "==> $*" >&2; }

fail() {
  echo "error: $*" >&2
  exit 1
}

# The comment at the top of the calling script is its help text.
show_help_if_asked() {
  if [[ ${1:-} == -h || ${1:-} == --help ]]; then
    sed -n '1d; /^#/!q; s/^# \{0,1\}//p' "$0"
    exit
  fi
}

# Fastest first. The variables cover clients that a shell knows only as functions.
find_conda_client() {
  local client
  for client in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}"; do
    type -P "$client" && return
  done
  return 1
}

# ensure_environment PREFIX SPEC. The stamp, a copy of SPEC, is written last, so an interrupted
# installation has none and is finished by the next run.
ensure_environment() {
  local prefix=$1 spec=$2 stamp=$1/.installed.yml client action=create
  cmp -s "$spec" "$stamp" && return

  if ! client=$(find_conda_client); then
    [[ -f $stamp ]] ||
      fail "install a conda client (micromamba, mamba or conda), put it on PATH and run this again"
    announce "${spec#"$ROOT"/} changed, but there is no conda client; keeping the old environment"
    return
  fi

  if [[ -f $prefix/conda-meta/history ]]; then
    action=update
    rm -f "$stamp"
  else
    rm -rf "$prefix" # Clients refuse a folder that is not an environment yet.
    # conda 26's `env create` takes "nodefaults" for a channel; its `env update` can create too.
    [[ ${client##*/} != conda ]] || action=update
  fi
  announce "Installing ${spec#"$ROOT"/} into ${prefix#"$ROOT"/}/ with ${client##*/}"
  # Not every client's `env update` has --yes.
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
    "$client" env "$action" --prefix "$prefix" --file "$spec" >&2 ||
    fail "${client##*/} failed; run this again, or delete $prefix to start afresh"
  cp "$spec" "$stamp"
}

# configure FOLDER [CMAKE_ARGUMENT]...
configure() {
  announce "Configuring ${1#"$ROOT"/}/"
  cmake -S "$ROOT" -B "$1" -G Ninja \
    -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_PREFIX_PATH="$TOOLCHAIN" \
    -DCMAKE_C_COMPILER="$TOOLCHAIN/bin/clang" \
    -DCMAKE_CXX_COMPILER="$TOOLCHAIN/bin/clang++" \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
    -DQOPT_USE_LLD=ON \
    -DPython_EXECUTABLE="$TOOLCHAIN/bin/python" \
    "${@:2}"
}

# build [--target NAME]... [CMAKE_ARGUMENT]... Leaves the toolchain on PATH.
build() {
  local targets=() options=()
  while (($#)); do
    if [[ $1 == --target ]]; then
      (($# > 1)) || fail "--target needs a name"
      targets+=("$2")
      shift
    else
      options+=("$1")
    fi
    shift
  done

  ensure_environment "$TOOLCHAIN" "$ROOT/environment.yml"
  export PATH=$TOOLCHAIN/bin:$PATH

  # A failed configuration leaves a CMakeCache.txt, but no build file.
  if [[ ${#options[@]} -gt 0 || ! (-f $BUILD/build.ninja || -f $BUILD/Makefile) ]]; then
    configure "$BUILD" "${options[@]}"
  fi
  announce "Building ${targets[*]:-everything}"
  cmake --build "$BUILD" --target "${targets[@]:-all}"
}
