package explain

import "testing"

func TestEachWayToNameAService(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"web":                           "web.home.svc.clusterset.local.",
		"shop/web":                      "web.shop.svc.clusterset.local.",
		"web.shop":                      "web.shop.svc.clusterset.local.",
		"web.shop.svc":                  "web.shop.svc.clusterset.local.",
		"Web.shop.svc.clusterset.local": "web.shop.svc.clusterset.local.",
		"web.shop.svc.cluster.local":    "web.shop.svc.cluster.local.",
		"243.0.0.1":                     "1.0.0.243.in-addr.arpa.",
	} {
		got, err := Qualify(text, "home", "clusterset.local.")
		if got != want || err != nil {
			t.Errorf("%s: got %s and the error %v", text, got, err)
		}
	}
}
