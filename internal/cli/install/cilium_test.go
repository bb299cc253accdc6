package install

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestOnlyARuleForAClustersetNameIsBrokenByTheShortcut(t *testing.T) {
	t.Parallel()
	for pattern, want := range map[string]bool{
		"web.shop.svc.clusterset.local":  true,
		"Web.Shop.svc.ClusterSet.local.": true,
		"*.shop.svc.clusterset.local":    true,
		"*.*.*.*.local":                  true,
		"**.clusterset.local":            true,
		"**.shop.svc.cluster*.local":     true,
		"*":                              false,
		"**.local":                       false,
		"**.svc.cluster*.local":          false,
		"*.clusterset.local":             false,
		"api.example.com":                false,
		"*.shop.svc.cluster.local":       false,
		"":                               false,
	} {
		for _, form := range []string{
			`{"spec": {"egress": [{}, {"toFQDNs": [{"matchName": "example.com"}, {"matchPattern": %q}]}]}}`,
			`{"specs": [{"egress": [{"toFQDNs": [{"matchName": %q}]}]}]}`,
		} {
			var policy ciliumPolicy
			if err := json.Unmarshal(fmt.Appendf(nil, form, pattern), &policy); err != nil {
				t.Fatal(err)
			}
			if got := policy.brokenSelector([]string{"clusterset.local."}, "cluster.local."); (got != "") != want {
				t.Errorf("%q: got %q", pattern, got)
			}
		}
	}
}
