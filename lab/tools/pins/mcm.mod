module decom.dev/lab/mcm

go 1.26.0

require github.com/gardener/machine-controller-manager v0.61.3
