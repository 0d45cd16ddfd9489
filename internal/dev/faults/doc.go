// Package faults holds the fault suite. It sends numbered spans to the built
// binary, breaks something, shows that it broke, and checks that every
// acknowledged span is counted once and every due alert fires.
//
//	go test ./internal/dev/faults                              # the short form
//	go test ./internal/dev/faults -timeout 1h -v -long -seed 7 # outages of minutes, a million names
//
// The seed fixes the spans, their order, and the pauses before each fault. It
// cannot fix how the processes are scheduled.
package faults
