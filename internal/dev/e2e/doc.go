// Package e2e holds the tests and benchmarks that drive the built binary.
package e2e
