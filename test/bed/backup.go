package bed

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Backup is a folder with a copy of a cluster's etcd.
type Backup string

func (c *Cluster) dataDir() string { return filepath.Join(c.dir, "etcd") }

func (c *Cluster) startEtcd(from Backup) {
	c.t.Helper()
	if from != "" {
		Must(c.t, os.RemoveAll(c.dataDir()))
		Run(c.t, exec.Command("cp", "-a", string(from), c.dataDir()))
	}
	c.Etcd = Start(c.t, exec.Command(Tool(c.t, "etcd"), c.etcdArgs...))
}

// BackUp copies the cluster's etcd, which is paused meanwhile.
func (c *Cluster) BackUp() Backup {
	c.t.Helper()
	backup := filepath.Join(c.t.TempDir(), "etcd")
	c.Etcd.Signal(syscall.SIGSTOP)
	defer c.Etcd.Signal(syscall.SIGCONT)
	Run(c.t, exec.Command("cp", "-a", c.dataDir(), backup))
	return Backup(backup)
}

// Restore takes the cluster back to a backup, resourceVersions and all.
func (c *Cluster) Restore(backup Backup) {
	c.t.Helper()
	c.Server.Kill()
	c.Etcd.Kill()
	c.startEtcd(backup)
	c.Start()
}
