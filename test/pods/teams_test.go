//go:build linux

package pods

import (
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/test/bed"
)

// testTeams asks for the roles that kube-controller-manager has aggregated.
func (w *world) testTeams(t *testing.T) {
	t.Helper()
	o := w.operator(t, w.current, w.west)
	roles := []string{"view", "edit", "admin"}
	for _, role := range roles {
		w.west.kubectl(t, "create", "rolebinding", role, "-n", "shop", "--clusterrole", role, "--user", role)
	}
	awaitAllowed := func(request, want string) {
		t.Helper()
		eventually(t, func() error {
			allowed := slices.DeleteFunc(slices.Clone(roles), func(role string) bool {
				_, err := o.try("kubectl auth can-i -n shop " + request + " --as " + role)
				return err != nil
			})
			return bed.Equal("who may "+request, strings.Join(allowed, " "), want)
		})
	}
	awaitAllowed("list serviceexports", "view edit admin")
	awaitAllowed("create serviceexports", "")
	expectOutput(t, o.run("kubectl clusterset status -n shop --as view"), `shop +web .* east:1,west:1`, "you may not read these")
	expectOutput(t, o.run("kubectl clusterset explain web.shop --as view"), "west is live", "you may not read these")
	o.follow(teamsBlock)
	awaitAllowed("create serviceexports", "edit admin")
	awaitAllowed("patch serviceimports", "")
	w.west.kubectl(t, append([]string{"delete", "rolebinding", "-n", "shop"}, roles...)...)
}
