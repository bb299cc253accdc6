package corefile

import (
	"strings"
	"testing"
)

func TestDomains(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		".:53 {\n kubernetes Prod.Example in-addr.arpa 10.0.0.0/8 {\n pods insecure\n }\n}": "prod.example.",
		"k8s.internal:53 {\n kubernetes\n}":                                                 "k8s.internal.",
		".:53 {\n kubernetes\n}":                                                            "",
		".:53 {\n kubernetes a.local b.local {\n multicluster b.local\n }\n}":               "a.local.",
		".:53 {\n kubernetes cluster.local clusterset.local\n}":                             "cluster.local.",
		".:53 {\n kubernetes clusterset.local\n}":                                           "clusterset.local.",
	} {
		file, err := Parse("Corefile", text)
		if err != nil {
			t.Fatal(err)
		}
		got := strings.Join(file.Domains(), " ")
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
