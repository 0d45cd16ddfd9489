//go:build unix

package subprocess

import (
	"os/exec"
	"syscall"
)

// Isolate gives a command a process group before it starts, since runners such
// as npx start the real program as their child.
func Isolate(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

// Kill sends SIGKILL to the process group of a command that was isolated.
func Kill(cmd *exec.Cmd) { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }

func terminate(cmd *exec.Cmd) { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }

// killOnParentExit ends the server's group even if this process is killed outright. A shell
// in that group waits on a pipe whose other end only this process holds. It
// returns a function to call once the group has ended.
func killOnParentExit(server *exec.Cmd) (release func()) {
	cmd := exec.Command("/bin/sh", "-c", `trap "" TERM; read _; kill -s TERM 0; sleep 1; kill -s KILL 0`)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: server.Process.Pid}
	cmd.Env = []string{"PATH=/usr/bin:/bin"}
	// Only a minimal container has no shell, and there every process ends when PID 1 does.
	if _, err := cmd.StdinPipe(); err != nil || cmd.Start() != nil {
		return func() {}
	}
	return func() { _ = cmd.Wait() }
}
