# What the scripts share. Sourcing it moves to the root of the project.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

DS4_BUILD_DIR=$(realpath -m "${DS4_BUILD_DIR:-build}")
export DS4_BUILD_DIR
venv=$DS4_BUILD_DIR/venv

die() {
  echo "error: $*" >&2
  exit 1
}

# Installs those of the Debian packages that are missing. With none missing it needs no network.
install_packages() {
  if ! command -v apt-get >/dev/null || ! grep -qs '^VERSION_CODENAME=bookworm' /etc/os-release; then
    echo "note: this is not Debian 12, so nothing is installed; see docs/installing.md" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  echo "note: installing ${missing[*]}" >&2
  # A source that is down may not be one that we need; the checks below tell.
  "${as_root[@]}" apt-get update -qq >&2 || echo "warning: apt-get update failed" >&2
  for package in "${missing[@]}"; do
    apt-cache show "$package" >/dev/null 2>&1 ||
      die "apt's sources have no $package. Debian 12 has LLVM 22 in the suite bookworm-security:" \
        "enable that"
  done
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Makes $venv hold scripts/requirements.txt. If it does already, it needs no network.
install_python_packages() {
  cmp -s scripts/requirements.txt "$venv/requirements.txt" && return
  install_packages python3-venv
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check -r scripts/requirements.txt >&2
  cp scripts/requirements.txt "$venv/"
}
