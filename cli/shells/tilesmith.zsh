#compdef tilesmith
# Completes tilesmith's commands, flags and choices in zsh. With no offer, it completes file names.
_tilesmith() {
  local -a offers
  offers=(${(f)"$(${(Q)words[1]/#\~\//$HOME/} --complete "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
  offers=(${offers//$'\t'/:})
  if (( $#offers )); then
    _describe tilesmith offers
  else
    compset -P '--*='
    _files
  fi
}

if [[ $funcstack[1] == _tilesmith ]]; then _tilesmith; else compdef _tilesmith tilesmith; fi
