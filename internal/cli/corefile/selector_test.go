package corefile

import (
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model/marks"

	"github.com/coredns/caddy"
	"github.com/coredns/caddy/caddyfile"
	"github.com/coredns/coredns/plugin/kubernetes"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// loadedSelector reads a Corefile with CoreDNS's own parsers, and returns the selector that its kubernetes plugin ends up with.
func loadedSelector(t *testing.T, text string) labels.Selector {
	t.Helper()
	blocks, err := caddyfile.Parse("Corefile", strings.NewReader(text), nil)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	tokens := blocks[0].Tokens["kubernetes"]
	controller := caddy.NewTestController("dns", "")
	controller.Dispenser, controller.ServerBlockKeys = caddyfile.NewDispenserTokens("Corefile", tokens), blocks[0].Keys
	controller.Next()
	if _, err := kubernetes.ParseStanza(controller); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	last := ""
	for options := caddyfile.NewDispenserTokens("Corefile", tokens); options.Next(); {
		if options.Val() == labelsOption {
			last = strings.Join(options.RemainingArgs(), " ")
		}
	}
	selector, err := labels.Parse(last)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return selector
}

func TestTheSelectorHidesOnlyOurSlicesAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	var objects []labels.Set
	for _, env := range []string{"prod", "test"} {
		for _, manager := range []string{"", "endpointslice-controller.k8s.io", marks.Manager, marks.Controller} {
			objects = append(objects, labels.Set{"env": env, discoveryv1.LabelManagedBy: manager})
		}
	}
	for _, directive := range []string{
		"kubernetes",
		"kubernetes cluster.local in-addr.arpa # a { comment",
		"kubernetes cluster.local {\n        pods insecure\n    }",
		"kubernetes cluster.local { # a comment\n        ttl 30\n    }",
		"kubernetes cluster.local {\n    }",
		"kubernetes cluster.local { pods insecure\n    }",
		"kubernetes cluster.local {\n        labels env=prod # ours\n    }",
		"kubernetes cluster.local { labels env in (prod, stage)\n    }",
		"kubernetes cluster.local {\n        labels \"env notin (test)\"\n    }",
		"kubernetes cluster.local {\n        labels env=test\n        namespace_labels env=test\n        labels env=prod\n    }",
		"kubernetes cluster.local fleet.local {\n        multicluster fleet.local\n    }",
	} {
		clean := ".:53 {\n    " + directive + "\n    reload\n}\n"
		for _, text := range []string{clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "    ", "\t")} {
			edited, err := mustParse(t, text).WithSelector()
			if err != nil || mustParse(t, text).HidesOurSlices() || !mustParse(t, edited).HidesOurSlices() {
				t.Fatalf("%q became %q, %v", text, edited, err)
			}
			before, after := loadedSelector(t, text), loadedSelector(t, edited)
			for _, object := range objects {
				manager := object[discoveryv1.LabelManagedBy]
				isHidden := manager == marks.Manager || (manager == marks.Controller && !strings.Contains(text, "multicluster"))
				if after.Matches(object) != (before.Matches(object) && !isHidden) {
					t.Errorf("%q is wrong for %v", edited, object)
				}
			}
			again, _ := mustParse(t, edited).WithSelector()
			disabled, _ := mustParse(t, edited).Disabled()
			if again != edited || disabled != text {
				t.Errorf("%q became %q a second time, and came back as %q", text, again, disabled)
			}
		}
	}
}

func TestTheUsersLaterEditsOutliveTheSelector(t *testing.T) {
	t.Parallel()
	edited, _ := mustParse(t, ". {\nkubernetes\n}\n").WithSelector()
	for _, edit := range []struct{ old, added, want string }{
		{selectorComment, "\n    labels env=prod", "env=prod"},
		{selectorComment, "\n    ttl 5", ""},
		{Selector, ", env=prod", "env=prod"},
		{Selector, " , env=prod", "env=prod"},
	} {
		addition, want := edit.added, edit.want
		text := strings.Replace(edited, edit.old, edit.old+addition, 1)
		again, _ := mustParse(t, text).WithSelector()
		disabled, _ := mustParse(t, again).Disabled()
		if !mustParse(t, again).HidesOurSlices() || loadedSelector(t, disabled).String() != want || !strings.Contains(disabled, addition[2:]) {
			t.Errorf("%q became %q, and then %q", text, again, disabled)
		}
	}
}

func TestASelectorThatCannotBeAddedToOrIsTheUsersOwnStays(t *testing.T) {
	t.Parallel()
	for _, selector := range []string{"{$EXTRA}", `""`, Selector, Selector + " # ticket 12", "env=prod," + Selector} {
		text := ". {\nkubernetes {\npods insecure\nlabels " + selector + "\n}\n}\n"
		edited, _ := mustParse(t, text).WithSelector()
		disabled, _ := mustParse(t, text).Disabled()
		if edited != text || disabled != text {
			t.Errorf("%q became %q when enabled, and %q when disabled", text, edited, disabled)
		}
	}
}
