//go:build !unix

package subprocess

import "os/exec"

// Isolate does nothing where there are no process groups.
func Isolate(*exec.Cmd) {}

// Kill ends only the command itself. Its children end when their input closes.
func Kill(cmd *exec.Cmd) { _ = cmd.Process.Kill() }

func terminate(cmd *exec.Cmd) { Kill(cmd) }

func killOnParentExit(*exec.Cmd) (release func()) { return func() {} }
