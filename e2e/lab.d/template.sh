# shellcheck shell=bash
# Filling in the placeholders of configuration files.

# fill_in FILE NAME=VALUE...: replaces each @NAME@ in the file. No value appears on a command line.
fill_in() {
  local file=$1 text pair
  shift
  text=$(<"$file")
  for pair; do text=${text//"@${pair%%=*}@"/"${pair#*=}"}; done
  printf '%s\n' "$text" >"$file"
}
