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
		"status --no-headers -o json":     {1, "--no-headers is for a table"},
		"members -l =":                    {1, "--selector: "},
		"status web -l a=b":               {1, "cannot go with a name"},
		"diagnose -o name":                {1, "only for status and members"},
		"explain web -w":                  {1, "unknown shorthand flag"},
		"completion bash":                 {0, "__start_kubectl-clusterset"},
		"completion tcsh":                 {1, `unknown command "tcsh"`},
		"completion":                      {1, "bash, zsh, fish or powershell"},
		"__complete completion z":         {0, "zsh\t"},
		"__complete dr":                   {0, "drain\t"},
		"__complete help und":             {0, "undrain\t"},
		"__complete enable --ti":          {0, "--timeout\t"},
		"__complete members -o n":         {0, "name\n:4"},
		"__complete verify -o jsonp":      {0, "jsonpath=\n:6"},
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
