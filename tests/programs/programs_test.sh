#!/usr/bin/env bash
# programs_test.sh SPMDRUN BACKEND [FOLDER...]
exec "$1" test tests/programs "${@:3}" --backend "$2"
