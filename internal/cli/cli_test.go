package cli

import (
	"strings"
	"testing"
)

func TestCommandLinesThatNeedNoCluster(t *testing.T) {
	for line, want := range map[string]struct {
		code   int
		output string
	}{
		"":                                {0, "explain  "},
		"--version -o json":               {0, `"version": "`},
		"version -o jsonpath=v{.version}": {0, "v0."},
		"help statsu":                     {1, `unknown command "statsu"`},
		"-o json statsu":                  {1, `"error": "unknown command`},
		"--yes drain":                     {1, "write `kubectl clusterset drain CLUSTER`"},
		"-A status a b":                   {1, "write `kubectl clusterset status [NAME]`"},
		"verify --help":                   {0, "-s, --api-server"},
		"status -o jsonpath={.a":          {1, "unclosed action"},
		"help forget":                     {0, "--hub-context"},
		"-n x version":                    {0, "kubectl-clusterset "},
		"statsu":                          {1, `unknown command "statsu"`},
		"status --nonsense":               {1, "unknown flag"},
		"forget":                          {1, "write `kubectl clusterset forget CLUSTER`"},
		"status --corefile only-a-name":   {1, "write NAMESPACE/NAME"},
	} {
		var output strings.Builder
		code := Run(t.Context(), strings.Fields(line), nil, &output, &output)
		if code != want.code || !strings.Contains(output.String(), want.output) {
			t.Errorf("%q: exit code %d, with:\n%s", line, code, &output)
		}
	}
}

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
		got := qualify(text, "home", "clusterset.local.")
		if got != want {
			t.Errorf("%s: got %s", text, got)
		}
	}
}
