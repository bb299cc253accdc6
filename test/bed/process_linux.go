package bed

import (
	"os/exec"
	"syscall"
)

// dieWithParent leaves no server behind when a test run is killed or times out.
func dieWithParent(command *exec.Cmd) {
	if command.SysProcAttr == nil {
		command.SysProcAttr = &syscall.SysProcAttr{}
	}
	command.SysProcAttr.Pdeathsig = syscall.SIGKILL
}
