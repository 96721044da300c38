# shellcheck shell=bash
# Sourced after setup.sh, by the scripts that compare with other libraries. The tests need none of those.

# install_python FOLDER PACKAGE... Not from PyPI, whose PyTorch for Linux brings gigabytes of CUDA.
install_python() {
  local folder=$1 client
  shift
  [[ $(cat "$folder/installed" 2>/dev/null) != "$*" ]] || return 0
  client=$(type -P micromamba mamba conda | head -n 1) || true
  [[ -n $client ]] || { say "put a conda client on the PATH, or use your own Python with: $*" && return 1; }
  say "installing $* from conda-forge into $folder, with $client"
  mkdir -p "$CACHE"
  rm -rf "$folder"
  "$client" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@" </dev/null >&2 ||
    { say "conda-forge has no set of those packages that $client can install" && return 1; }
  echo "$*" >"$folder/installed"
}
