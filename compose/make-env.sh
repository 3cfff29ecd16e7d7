#!/bin/sh
# Makes .env beside this script, with new random passwords.
set -eu
cd "$(dirname "$0")"
if [ -e .env ]; then
    echo "There is a .env already. It stays as it is, because PostgreSQL knows its passwords."
    exit 0
fi
umask 077
{
    echo COMPOSE_PROJECT_NAME=holdover
    for name in POSTGRES_PASSWORD LEDGER_PASSWORD RESEARCH_PASSWORD REDIS_PASSWORD \
        FLOWER_PASSWORD TOKEN_KEY; do
        secret=$(od -An -v -N24 -tx1 /dev/urandom)
        echo "$name=$(echo "$secret" | tr -d ' \n')"
    done
} >.env
echo "Made $PWD/.env. Flower's login is admin, with the FLOWER_PASSWORD in it."
