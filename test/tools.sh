#!/bin/sh
# Installs the programs that the tests and the demo run, into NODEWAKE_TOOLS.
# With everything in place it does nothing.
set -eu

# Raise the number, here, in the Makefile and in test/rig, when a pin changes.
tools=${NODEWAKE_TOOLS:-$HOME/.cache/nodewake/tools-2}
kubernetes=1.34
moto=5.1.22
golangci_lint=2.12.2

from_conda() {
	"$1" create --yes --quiet --prefix "$tools" --override-channels --channel conda-forge \
		etcd=3.4.16 "kubernetes-server=$kubernetes.3" "kubernetes-client=$kubernetes.3" kubernetes-helm=4.2.0 \
		"moto=$moto" flask flask-cors awscli "golangci-lint=$golangci_lint"
}

from_envtest_and_pip() {
	python3 -m venv "$tools"
	"$tools/bin/pip" install --quiet "moto==$moto" flask flask-cors awscli
	assets=$(go run sigs.k8s.io/controller-runtime/tools/setup-envtest@release-0.22 \
		use "$kubernetes.x" --bin-dir "$tools/envtest" --print path)
	ln -sf "$assets"/* "$tools/bin/"
}

# conda-forge's prometheus lacks promtool. Unpacking Debian's needs no root.
promtool_from_debian() (
	unpacked=$(mktemp -d)
	trap 'rm -rf "$unpacked"' EXIT
	cd "$unpacked" && apt-get download -qq prometheus && dpkg-deb -x ./*.deb . && cp usr/bin/promtool "$tools/bin/"
)

have() { [ -x "$tools/bin/$1" ] || command -v "$1" >/dev/null; }

if [ ! -x "$tools/bin/kube-apiserver" ] || [ ! -x "$tools/bin/moto_server" ]; then
	echo "Installing the test tools into $tools" >&2
	if conda=$(command -v micromamba || command -v mamba || command -v conda); then
		from_conda "$conda"
	else
		from_envtest_and_pip
	fi
fi
if ! have promtool && command -v apt-get >/dev/null; then
	promtool_from_debian || true
fi

status=0
while read -r tool left_out; do
	if ! have "$tool"; then
		echo "No $tool, which leaves out $left_out." >&2
		[ "${CI:-}" != true ] || status=1
	fi
done <<END
kube-scheduler the tests in test/e2e and test/drills that place pods
kube-controller-manager the tests that run workloads, such as TestClusterActsAsEKS
helm the tests in manifests, the TestChart tests in test/e2e, and test/drills
promtool TestAlerts in manifests
golangci-lint make lint
END
exit $status
