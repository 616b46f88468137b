# Sourced by scripts/test and benchmarks/run: installs what is missing, and says so.

# debian_packages PACKAGE...
debian_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "== not a Debian system: install the equivalents of $* yourself"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [ "$(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "== installing Debian packages: ${missing[*]}"
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >/dev/null
}

# python_environment FOLDER REQUIREMENT...
python_environment() {
  local folder=$1
  shift
  [ "$(cat "$folder/requirements" 2>/dev/null)" != "$PWD $*" ] || return 0
  python3 -c 'import ensurepip' 2>/dev/null || debian_packages python3 python3-venv
  echo "== installing into $folder: $*"
  python3 -m venv --clear "$folder"
  "$folder/bin/pip" install --quiet "$@"
  echo "$PWD $*" >"$folder/requirements"
}
