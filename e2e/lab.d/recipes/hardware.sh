# shellcheck shell=bash
# Stand-ins for hardware that the machine lacks: a network card with wake-on-LAN, and a link with a delay.

recipe hardware compiler hardware/card.c hardware/delay.c
build_hardware() {
  local compiler=${ENTRY[compiler]}/root program
  mount --bind -o ro "$PARTS/recipes/hardware" "$compiler/image"
  mount --bind "$1" "$compiler/mnt"
  for program in card delay; do
    debian_run "$compiler" gcc -O2 -Wall -Wextra -Werror -static -o "/mnt/$program" "/image/$program.c"
  done
}
