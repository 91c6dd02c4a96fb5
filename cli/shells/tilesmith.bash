# shellcheck shell=bash
# Completes tilesmith's commands, flags and choices in bash. With no offer, it completes file names.
_tilesmith() {
  mapfile -t COMPREPLY < <("${1/#\~\//$HOME/}" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | cut -f 1)
}
complete -o bashdefault -o default -F _tilesmith tilesmith
