package corefile

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

const kubeadm = ".:53 {\n    errors # \"a { comment\n    log . \"{name} }\"\n    kubernetes cluster.local {\n       ttl 30\n    }\n}\n"

var zones = []string{"clusterset.local."}

func mustParse(t *testing.T, text string) *File {
	t.Helper()
	file, err := Parse("Corefile", text)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestEnablingAndDisablingLeavesEveryOtherByte(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		kubeadm, strings.TrimSpace(kubeadm), byteOrderMark + strings.ReplaceAll(kubeadm, "\n", "\r\n"), "import custom/*.server\n" + kubeadm,
		"cluster.local:5353 {\n\tbind 10.0.0.1\n\tkubernetes\n}\n", ". { kubernetes\n}", ".:{$PORT} {\n  kubernetes\n}\n",
	} {
		for _, wiring := range []Wiring{{}, {Options: []string{"cluster_id east"}}, {Forward: []string{"10.96.0.11"}}} {
			wiring.Zones, wiring.Force = zones, true
			enabled, err := mustParse(t, text).Enabled(wiring)
			if err != nil {
				t.Fatalf("%q: %v", text, err)
			}
			settings, _ := mustParse(t, enabled).Settings()
			if len(settings)+strings.Count(enabled, "forward . 10.96.0.11") != 1 ||
				strings.Count(enabled, "\r\n") != strings.Count(enabled, "\n")*min(1, strings.Count(text, "\r")) {
				t.Errorf("%q became %q", text, enabled)
			}
			again, err := mustParse(t, enabled).Enabled(wiring)
			if again != enabled {
				t.Errorf("a second time, %q became %q, %v", enabled, again, err)
			}
			disabled, err := mustParse(t, enabled).Disabled()
			if disabled != text {
				t.Errorf("%q came back as %q, %v", text, disabled, err)
			}
		}
	}
}

func TestANewBlockListensWhereTheClustersDoes(t *testing.T) {
	t.Parallel()
	enabled, _ := mustParse(t, "cluster.local:5353 {\n\tbind 10.0.0.1\n\tprometheus :9153\n\tkubernetes\n}\n").Enabled(Wiring{Zones: zones})
	want := "clusterset.local:5353 {\n    bind 10.0.0.1\n    prometheus :9153\n    clusterset\n}\n"
	if !strings.Contains(enabled, want) {
		t.Errorf("got %q, want it to have %q", enabled, want)
	}
}

func TestLinesThatSomeoneElseWrote(t *testing.T) {
	t.Parallel()
	byHand := strings.Replace(kubeadm, "    kubernetes", "    clusterset {\n        ttl 1\n    }\n    kubernetes", 1)
	disabled, err := mustParse(t, byHand).Disabled()
	if disabled != kubeadm {
		t.Errorf("got %q, %v", disabled, err)
	}
	lighthouse := "clusterset.local:53 {\n    forward . 10.96.0.99\n}\n" + kubeadm
	_, err = mustParse(t, lighthouse).Enabled(Wiring{Zones: zones})
	if err == nil {
		t.Error("a second block for one zone would stop CoreDNS from loading")
	}
	disabled, _ = mustParse(t, lighthouse).Disabled()
	if disabled != lighthouse {
		t.Errorf("got %q", disabled)
	}
}

func TestWhatACorefileDoesNotShow(t *testing.T) {
	t.Parallel()
	forward := Wiring{Zones: []string{"clusterset.local.", "mesh.example."}, Forward: []string{"10.96.0.11"}}
	if _, err := mustParse(t, kubeadm+"import custom/*.server\n").Enabled(forward); err == nil || !strings.Contains(err.Error(), "--force") {
		t.Errorf("with an import: %v", err)
	}
	if _, err := mustParse(t, ". {\n clusterset {\n cluster_id {$ID}\n }\n}").Settings(); !errors.Is(err, ErrVariables) {
		t.Errorf("with a variable: %v", err)
	}
	enabled, err := mustParse(t, ".:53 {\n    bind 169.254.20.10\n    cache\n}\n").Enabled(forward)
	if !strings.Contains(enabled, "clusterset.local:53 mesh.example:53 {\n    bind 169.254.20.10\n    forward") {
		t.Errorf("a node's cache: %q, %v", enabled, err)
	}
}

func TestABlockThatDoesMoreThanForwardToLighthouseIsTheUsers(t *testing.T) {
	t.Parallel()
	const aliases = "legacy.test {\nrewrite name suffix .legacy.test .svc.clusterset.local\nforward . 10.96.0.99\n}\n"
	lighthouse := []string{"10.96.0.99"}
	file := mustParse(t, "clusterset.local {\nerrors\nforward . 10.96.0.99\n}\n"+aliases)
	left, err := file.WithoutLighthouse(lighthouse)
	if err != nil || left.Text != aliases || !left.ForwardsTo(lighthouse) || !slices.Equal(file.LighthouseZones(lighthouse), zones) {
		t.Errorf("got %v, %v, and the zones %v", left, err, file.LighthouseZones(lighthouse))
	}
}
