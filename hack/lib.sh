# Shared by the scripts in this folder. They run on macOS too, so they keep to Bash 3.2.
# shellcheck shell=bash disable=SC2034

hack=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
state=${WARMPOOL_DEV_STATE:-/var/tmp/warmpool-dev}
cache=${WARMPOOL_DEV_CACHE:-${XDG_CACHE_HOME:-${HOME:-/var/tmp}/.cache}/warmpool-dev}
last_release=39824192420101d575f13f68194d5f3b2cfcd151
programs=/opt/warmpool-dev
kinds='docker podman docker-new podman-new podman-rootless'

say() { echo "${0##*/}: $*" >&2; }

die() {
  say "$@"
  exit 1
}

check_kind() { [[ " $kinds " = *" $1 "* ]] || die "unknown engine '$1': choose one of $kinds"; }

# rootless_user prints who runs a rootless engine: the caller, or for root an account that is made for it.
rootless_user() { if [ "${SUDO_UID:-0}" = 0 ]; then echo warmpool-test; else id -un "$SUDO_UID"; fi; }

# image_recipe NAME prints a checksum of a test image's recipe, which the image carries in this label.
recipe_label=warmpool.test.recipe
image_recipe() { cat "$hack/images/$1"/* | cksum | cut -d' ' -f1; }

is_debian() { grep -qsx 'ID=debian' /etc/os-release; }
is_debian_family() { grep -qsE '^ID(_LIKE)?=.*(debian|ubuntu)' /etc/os-release; }

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  else
    command -v sudo >/dev/null || die "$1 needs root, and sudo is not installed"
    sudo "$@"
  fi
}

# One unreachable source fails the update without harming the others, so the next step decides.
apt_update() { as_root apt-get -qq update >&2 || true; }

apt_install() {
  local log
  is_debian_family || die "install $*, then try again"
  say "installing $*"
  apt_update
  log=$(as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
    install --yes --no-remove --no-install-recommends "$@" 2>&1 </dev/null) ||
    die "could not install $*:"$'\n'"$log"
}

# need PROGRAM PACKAGE installs the package unless the program is there.
need() { command -v "$1" >/dev/null || apt_install "$2"; }

# reach succeeds if an engine answers, and sets $client to a docker command that can talk to it.
# Each one on PATH is tried: a new client refuses an old engine, and an old client a new one.
reach() {
  while IFS= read -r client; do
    "$client" version >/dev/null 2>&1 </dev/null && return
  done < <(type -ap docker)
  return 1
}

# use_socket PATH points clients at that socket, whatever the user's own settings say.
use_socket() {
  export DOCKER_HOST=unix://$1
  unset DOCKER_CONTEXT DOCKER_TLS DOCKER_TLS_VERIFY DOCKER_CERT_PATH DOCKER_API_VERSION
}

check_state_path() { [[ $state = /* ]] || die "WARMPOOL_DEV_STATE must be an absolute path, not '$state'"; }

# pid_runs PIDFILE TEXT wants the text in that process's command line, since a leftover pid may be someone else's by now.
pid_runs() { [ -s "$1" ] && grep -qsF "$2" "/proc/$(<"$1")/cmdline"; }

# Root writes and deletes in the state folder, and anyone can create it first under /var/tmp.
check_state_owner() {
  [ -e "$state" ] || [ -L "$state" ] || return 0
  case $(stat -c %u "$state") in
    0 | "${SUDO_UID:-$(id -u)}") ;;
    *) die "$state belongs to another user: set WARMPOOL_DEV_STATE" ;;
  esac
}

# exit_on_signals lets a trap on EXIT run when the script is interrupted.
exit_on_signals() {
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 143' TERM
}
