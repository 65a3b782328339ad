#!/bin/sh
# The programs that the Mininet, PTF, Wireshark and dashboard tests run. Without them those tests skip.
set -eu

packages="mininet iproute2 ethtool iperf3 iputils-ping tcpdump tshark chromium firefox-esr"

if ! command -v apt-get >/dev/null || [ "$(id -u)" != 0 ]; then
    echo "Not root on Debian or Ubuntu, so no system packages are installed."
    echo "Tests that need root or one of these will be skipped, each with its reason: $packages"
    exit 0
fi

missing=""
for package in $packages; do
    dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q "ok installed" ||
        missing="$missing $package"
done
if [ -n "$missing" ]; then
    echo "Installing system packages for the tests:$missing"
    apt-get update -qq
    # shellcheck disable=SC2086
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
fi

# Older releases have promtool only in the package of the server, and installing that would start it.
if ! command -v promtool >/dev/null; then
    apt-get update -qq
    package=$(apt-cache pkgnames promtool | grep -x promtool || echo prometheus)
    folder=$(mktemp -d)
    (cd "$folder" && apt-get download -qq -o APT::Sandbox::User=root "$package" && dpkg-deb --extract ./*.deb unpacked)
    install "$folder/unpacked/usr/bin/promtool" /usr/local/bin/promtool
    rm -r "$folder"
fi
