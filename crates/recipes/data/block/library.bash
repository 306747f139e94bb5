# What a Pmodules build script may call, and the steps that it may replace. hoist sets the variables, loads this file,
# and calls hoist::main.

set -o nounset -o pipefail
shopt -s extglob nullglob nocaseglob
unset CDPATH

# The system's tools must not load a dependency's libraries.
for hoist_tool in awk base64 cat cp curl date dirname file find getopt grep hostname install logger make md5sum \
  mkdir mktemp patch patchelf rm rmdir sed seq sha256sum sort stat tar tee touch tput uname; do
  declare -g "$hoist_tool=$hoist_tool"
  for hoist_directory in ${HOIST_SHARING:+"$HOIST_SHARING"} /usr/bin /bin; do
    [[ -x $hoist_directory/$hoist_tool ]] || continue
    eval "$hoist_tool() { LD_LIBRARY_PATH= LD_PRELOAD= ${hoist_directory@Q}/$hoist_tool \"\$@\"; }"
    break
  done
done
ldd=ldd pwd=pwd bash=bash envsubst=envsubst sevenz=sevenz
sevenz() { "$(type -P 7zz 7z 7za 7z | head -n 1 | grep . || echo 7z)" "$@"; }

std::info() { printf -- "${1-}\n" "${@:2}" >&2; }
std::error() { std::info "$@"; }
std::debug() { [[ -z ${PMODULES_DEBUG-} ]] || std::info "$@"; }
std::die() {
  [[ -z ${2-} ]] || std::info "${@:2}"
  exit "$1"
}
hoist::fail() { std::die "$1" '%s' "$module_name/$module_version: $2"; }

# Sets hoist_order to -1, 0 or 1.
hoist::compare() {
  local -a left right
  local index one other
  (($# > 1)) || set -- "$V_PKG" "$1"
  IFS=. read -ra left <<<"$1"
  IFS=. read -ra right <<<"$2"
  hoist_order=0
  for ((index = 0; hoist_order == 0 && (index < ${#left[@]} || index < ${#right[@]}); index++)); do
    one=${left[index]-0} other=${right[index]-0}
    if [[ $one$other == +([0-9]) ]]; then
      ((hoist_order = (10#$one > 10#$other) - (10#$one < 10#$other)))
    elif [[ $one != "$other" ]]; then
      [[ $one > $other ]] && hoist_order=1 || hoist_order=-1
    fi
  done
  return 0
}
std::version_lt() { hoist::compare "$@" && ((hoist_order < 0)); }
std::version_le() { hoist::compare "$@" && ((hoist_order <= 0)); }
std::version_eq() { hoist::compare "$@" && ((hoist_order == 0)); }
std::version_ge() { hoist::compare "$@" && ((hoist_order >= 0)); }
std::version_gt() { hoist::compare "$@" && ((hoist_order > 0)); }

std::remove_path() {
  local hoist_list=":${!1-}:"
  while [[ $hoist_list == *":$2:"* ]]; do hoist_list=${hoist_list/":$2:"/:}; done
  hoist_list=${hoist_list#:}
  printf -v "$1" %s "${hoist_list%:}"
}
std::append_path() { std::remove_path "$@" && printf -v "$1" %s "${!1:+${!1}:}$2"; }
std::prepend_path() { std::remove_path "$@" && printf -v "$1" %s "$2${!1:+:${!1}}"; }
std::get_abspath() { realpath -es -- "$1"; }

# Lists the executable files under the directories whose type, in the words of file(1), matches a pattern.
hoist::find_type() {
  local path
  while IFS= read -rd '' path; do
    [[ $(file -b "$path") != $1 ]] || printf '%s\n' "$path"
  done < <(find "${@:2}" -type f -perm -u+x -print0)
}
std::find_elf64_binaries() { hoist::find_type 'ELF 64-bit*' "$@"; }
std::find_executables() { hoist::find_type 'ELF*executable*' "$@"; }
std::find_shared_objects() { hoist::find_type 'ELF*shared object*' "$@"; }

# Sets hoist_text to $1 with $X and ${X} replaced. Nothing in the text or the values is run.
hoist::substitute() {
  local hoist_rest=$1 hoist_name
  hoist_text=
  while [[ $hoist_rest =~ \$(([A-Za-z_][A-Za-z0-9_]*)|\{([A-Za-z_][A-Za-z0-9_]*)\}) ]]; do
    hoist_name=${BASH_REMATCH[2]}${BASH_REMATCH[3]}
    [[ -v $hoist_name ]] || std::info '%s' "warning: \$$hoist_name is not set, in: $1"
    hoist_text+=${hoist_rest%%"$BASH_REMATCH"*}${!hoist_name-}
    hoist_rest=${hoist_rest#*"$BASH_REMATCH"}
  done
  hoist_text+=$hoist_rest
}

module() {
  local hoist_code
  hoist_code=$("$hoist_program" __helper module "$@") && eval "$hoist_code"
}
pbuild::module_is_avail() {
  local hoist_stage
  hoist_stage=$("$hoist_program" __helper module stage "$1" 2>/dev/null) || return 1
  (($# < 2)) || printf -v "$2" %s "$hoist_stage"
}
pbuild::use_flag() { [[ ${ModuleConfig[use_flags]} == *" $1 "* ]]; }
pbuild::add_configure_args() { CONFIGURE_ARGS+=("$@"); }
pbuild::install_docfiles() { MODULE_DOCFILES+=("$@"); }

for hoist_pair in add_to_group:group set_download_url:urls set_sha256sum:shasums set_default_patch_strip:patch_files \
  use_autotools:configure_with use_cmake:configure_with compile_in_sourcetree:compile_in_sourcetree; do
  eval "pbuild::${hoist_pair%:*}() {
    hoist::fail 42 \"\${BASH_SOURCE[1]}:\$BASH_LINENO: \$FUNCNAME is withdrawn; use ${hoist_pair#*:} in config.yaml\"
  }"
done

pbuild::unpack() {
  hoist::substitute "${2:-$SRC_DIR}"
  mkdir -p "$hoist_text" || return
  case ${4:-tar} in
    tar) tar -C "$hoist_text" --exclude-vcs --no-same-owner --strip-components "${3:-1}" -xf "$1" ;;
    7z) sevenz x -y "-o$hoist_text" "$1" ;;
    none) cp "$1" "$hoist_text" ;;
    *) hoist::fail 1 "there is no unpacker named $4; use tar, 7z or none" ;;
  esac
}

pbuild::install_shared_libs() {
  local name arrow path rest
  [[ -e $1 ]] || hoist::fail 3 "$1 does not exist"
  mkdir -p "$2" || return
  while read -r name arrow path rest; do
    [[ $arrow != '=>' || $path != /* || ! "$name $arrow $path" =~ $3 ]] || cp -vL "$path" "$2" || return
  done < <(ldd "$1")
}

# Takes how to unpack, the file or the directory that hoist unpacked, the depth to strip, and where it goes.
hoist::place_source() {
  if [[ $1 == unpacked ]]; then
    hoist::substitute "${4:-$SRC_DIR}"
    LD_LIBRARY_PATH= LD_PRELOAD= "$hoist_program" __helper merge "$2" "$3" "$hoist_text"
  else
    pbuild::unpack "$2" "$4" "$3" "$1"
  fi || hoist::fail 4 "cannot unpack ${2##*/}"
}
hoist::patch() {
  hoist::substitute "${3:-$SRC_DIR}"
  mkdir -p "$hoist_text" && patch --batch --forward "--strip=$2" -d "$hoist_text" <"$1" || hoist::fail 4 "cannot apply $1"
}

for hoist_step in prep configure compile install; do
  eval "pbuild::pre_$hoist_step() { :; }; pbuild::post_$hoist_step() { :; }"
done
pbuild::prep() { hoist::place_sources; }
pbuild::configure() {
  local -a arguments=()
  local argument tool=$hoist_configure_with
  for argument in ${CONFIGURE_ARGS[@]+"${CONFIGURE_ARGS[@]}"}; do
    hoist::substitute "$argument"
    arguments+=("$hoist_text")
  done
  [[ $tool != auto || ! -r $SRC_DIR/configure ]] || tool=autotools
  [[ $tool != auto || ! -r $SRC_DIR/CMakeLists.txt ]] || tool=cmake
  case $tool in
    autotools) set -- "$SRC_DIR/configure" "--prefix=$PREFIX" ${arguments[@]+"${arguments[@]}"} ;;
    cmake) set -- cmake "-DCMAKE_INSTALL_PREFIX=$PREFIX" ${arguments[@]+"${arguments[@]}"} "$SRC_DIR" ;;
    *) return 0 ;;
  esac
  std::info '%s' "$*"
  "$@" || hoist::fail 3 "$tool failed"
}
# Many makefiles take V for verbosity.
pbuild::compile() { env -u V ${hoist_verbose:+V=1 VERBOSE=1} make "-j$JOBS" -e || hoist::fail 3 'make failed'; }
pbuild::install() { make install || hoist::fail 3 'make install failed'; }

hoist::install_documents() {
  local name directory=${PREFIX}share/doc/$module_name
  mkdir -p "$directory" && cp "$BUILD_SCRIPT" "$directory/" || return
  printf '%s' "$hoist_loaded" >"$directory/dependencies"
  for name in ${MODULE_DOCFILES[@]+"${MODULE_DOCFILES[@]}"}; do
    cp "$SRC_DIR/$name" "$directory/" || std::info '%s' "warning: the docfile $name is missing"
  done
}

# An overlay may keep libraries for all its modules in its own lib64.
hoist::reach_overlay_libraries() {
  local path
  [[ -d $hoist_overlay_libraries ]] || return 0
  while IFS= read -r path; do
    [[ -z $(patchelf --print-rpath "$path" 2>/dev/null || echo static) ]] || continue
    patchelf --force-rpath --set-rpath "\$ORIGIN/$(realpath -ms --relative-to "${path%/*}" "$hoist_overlay_libraries")" "$path" ||
      hoist::fail 10 "cannot give $path a run path"
  done < <(std::find_elf64_binaries "$PREFIX")
}

hoist::main() {
  local hoist_step hoist_function
  echo $$ >"$hoist_group_file"
  cd "$BUILDBLOCK_DIR" || exit
  source "$hoist_script"
  for hoist_step in "${hoist_steps[@]}"; do
    [[ $hoist_step == install || -z $hoist_resumes || ! -e $BUILD_DIR/.$hoist_step ]] || continue
    for hoist_function in ${hoist_functions[$hoist_step]}; do
      [[ $hoist_step == prep ]] && cd "$SRC_DIR" || cd "$BUILD_DIR" || exit
      declare -F "$hoist_function" >/dev/null || hoist::fail 10 "build_functions names $hoist_function, which is not defined"
      "$hoist_function" || hoist::fail 10 "$hoist_function failed with status $?"
    done
    : >"$BUILD_DIR/.$hoist_step"
  done
  if [[ $hoist_step == install ]]; then
    [[ ! -d ${PREFIX}lib || -e ${PREFIX}lib64 ]] || ln -s lib "${PREFIX}lib64"
    hoist::reach_overlay_libraries && hoist::install_documents || hoist::fail 10 "cannot write to $PREFIX"
  fi
  # A script that calls exit, even with 0, has not finished.
  echo done >"$hoist_group_file"
}
