// Package bench holds Toolvigil's benchmarks, in a module of their own so that
// the product does not depend on its peers. docs/reference/figures.md has their results.
package bench
