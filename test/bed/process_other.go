//go:build !linux

package bed

import "os/exec"

func dieWithParent(*exec.Cmd) {}
