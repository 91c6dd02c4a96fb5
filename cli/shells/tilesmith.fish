# Completes tilesmith's commands, flags and choices in fish. With no offer, it completes file names.
function __tilesmith_offers
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~/' "$HOME/" -- $words[1])
    $program --complete $words[2..] "$current" 2>/dev/null | string match -r '.+'
end

complete -c tilesmith -n '__tilesmith_offers >/dev/null' -f -a '(__tilesmith_offers)'
