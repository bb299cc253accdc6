package config

import (
	"fmt"
	"os"
	"path/filepath"
)

// Resolve makes relative paths start from the folder that the root plugin names, which is "" without that plugin.
func (c *Config) Resolve(root string) (err error) {
	c.Cluster.Kubeconfig = c.underRoot(root, c.Cluster.Kubeconfig)
	c.Hub.Kubeconfig = c.underRoot(root, c.Hub.Kubeconfig)
	for i, path := range c.Manifests {
		c.Manifests[i] = c.underRoot(root, path)
	}
	if c.StateDir == "" {
		return nil
	}
	// The path is made absolute so that two spellings of one folder compare equal.
	c.StateDir, err = filepath.Abs(c.underRoot(root, c.StateDir))
	if err != nil {
		return c.Errorf("state", "%w", err)
	}
	return nil
}

// underRoot puts a relative path under root, unless the path exists only in the working directory.
// Such a path is kept, with a warning, because overlooking a ledger there would change every service's address.
func (c *Config) underRoot(root, path string) string {
	if root == "" || path == "" || filepath.IsAbs(path) {
		return path
	}
	rooted := filepath.Join(root, path)
	if exists(rooted) || !exists(path) {
		return rooted
	}
	c.pathWarnings = append(c.pathWarnings,
		fmt.Sprintf("%q is in the working directory and not under root, %q: move it there, or give its whole path", path, root))
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
