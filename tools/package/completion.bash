# shellcheck shell=bash
# Completion for spmdrun. It asks the command for its commands, options, examples and error codes, so it is never stale.
_spmdrun() {
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} command=${COMP_WORDS[0]} help value words
  help=$(COLUMNS=1000 "$command" --help 2>/dev/null)
  value=$(awk -v option="$previous" '$1 == option && /^  --/ { print $2 }' <<<"$help")
  if [[ $word == -* ]]; then
    words=$(awk '/^  --/ { print $1 }' <<<"$help")
  elif [[ $previous == --dtype ]]; then
    words="f64 f32 bf16 f16"
  elif [[ $value =~ ^[a-z]+(\|[a-z]+)+$ ]]; then
    words=${value//|/ }
  elif [[ $previous == examples ]]; then
    words="all $(COLUMNS=1000 "$command" examples | awk '/^  / || NF == 1 { print $1 }')"
  elif [[ $previous == explain ]]; then
    words=$("$command" explain | grep -oE '^ *[a-z]+(-[a-z]+)*(  |$)')
  elif ((COMP_CWORD == 1)); then
    words=$(sed -nE 's/^  spmdrun \[?([a-z]+).*/\1/p' <<<"$help")
  fi
  mapfile -t COMPREPLY < <(compgen -W "${words-}" -- "$word")
  # Bash makes a word of the = in --input NAME=FILE, unless COMP_WORDBREAKS lacks it.
  if [[ $previous == --input && $word == *=* ]]; then
    mapfile -t COMPREPLY < <(compgen -P "${word%%=*}=" -f -- "${word#*=}")
  elif [[ $previous == = && ${COMP_WORDS[*]:COMP_CWORD-3:1} == --input ]]; then
    mapfile -t COMPREPLY < <(compgen -f -- "$word")
  elif ((COMP_CWORD == 1)) && [[ $word != -* ]]; then
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -d -- "$word"; compgen -f -- "$word" | grep -E '\.ya?ml$')
  fi
}
complete -o default -o filenames -F _spmdrun spmdrun
