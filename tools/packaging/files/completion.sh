# shellcheck shell=bash
# Completes the commands and flags of Kiln's programs, from what they answer to --help.

_kiln() {
  local word=${COMP_WORDS[COMP_CWORD]} words=("${COMP_WORDS[@]:1:COMP_CWORD-1}") command=() each
  local choices names
  # After "--" comes another program's command line.
  for each in "${!words[@]}"; do
    if [[ ${words[each]} == -- ]]; then
      if declare -F _command_offset >/dev/null; then _command_offset $((each + 2)); fi
      return
    fi
  done
  names=$("$1" --help | sed -n '/^Commands:/,$s/^  \(.\{15\}\).*/\1 /p')
  for each in "${words[@]}"; do
    [[ $'\n'$names == *$'\n'"$each "* ]] || break
    command+=("$each")
    names=$(awk -v first="$each" '$1 == first { print $2 " " }' <<<"$names")
  done
  choices=$(awk '{ print $1 }' <<<"$names" | sort -u)
  if [[ -z $choices && $word == -* ]]; then
    choices="--help $("$1" "${command[@]}" --help | awk '/^  -/ { print $1 }')"
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _kiln kiln kiln-{cache,gateway,gpu,heap,heap-probe,probe,store,trace}
