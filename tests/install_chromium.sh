#!/bin/sh
# Gets a browser for the report's slow tests, unless one is there: Debian's as root, else Playwright's own.
set -eu
for name in "${CHROMIUM:-chromium}" chromium-browser google-chrome; do
    command -v "$name" && exit
done
if [ "$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends chromium fonts-dejavu-core
else
    playwright install --only-shell chromium
fi
