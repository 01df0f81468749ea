// Package manifests holds the Helm chart and the plain YAML rendered from it.
// Its tests check both, and with -update, as `make manifests` runs them, write
// the generated files.
package manifests
