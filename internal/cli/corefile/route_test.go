package corefile

import (
	"fmt"
	"strings"
	"testing"
)

func TestRoute(t *testing.T) {
	t.Parallel()
	const home = ".:53 {\nkubernetes cluster.local in-addr.arpa\n%s\nforward . upstream\n}\n"
	files := map[string]string{"a.server": "clusterset.local {\nforward . imported\n}", "a.override": "clusterset"}
	for _, test := range []struct{ inHome, after, zone, want string }{
		{"", "", "clusterset.local.", "{false [upstream]} []"},
		{"", "", "243.in-addr.arpa.", "{false []} []"},
		{"clusterset", "", "clusterset.local.", "{true []} []"},
		{"clusterset mesh.example", "", "clusterset.local.", "{false [upstream]} []"},
		{"forward clusterset.local a b {\nforce_tcp\n}", "", "clusterset.local.", "{false [a b]} []"},
		{"forward local a {\nexcept clusterset.local\n}", "", "clusterset.local.", "{false [upstream]} []"},
		{"clusterset", "clusterset.local {\nerrors\n}", "clusterset.local.", "{false []} []"},
		{"", "clusterset.local:5353 {\nforward . a\n}", "clusterset.local.", "{false [upstream]} []"},
		{"", "243.0.0.0/8 {\nforward . a\n}", "0.243.in-addr.arpa.", "{false [a]} []"},
		{"", "import a.server", "clusterset.local.", "{false [imported]} []"},
		{"import a.override", "", "clusterset.local.", "{true []} []"},
		{"import ours", "(ours) {\nclusterset\n}", "clusterset.local.", "{true []} []"},
		{"", "import elsewhere", "clusterset.local.", "{false [upstream]} [elsewhere]"},
	} {
		file, unresolved, err := mustParse(t, fmt.Sprintf(home, test.inHome)+test.after).Expanded(func(pattern string, _ bool) (string, bool) {
			return files[pattern], files[pattern] != ""
		})
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprint(file.Route(test.zone), " ", unresolved)
		if got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestARouteReachesOnlyIfEveryTargetDoes(t *testing.T) {
	t.Parallel()
	for targets, want := range map[string]bool{
		"10.0.0.1 fd00::1": true, "dns://10.0.0.1:53 [fd00::1]:53": true, "": false, "10.0.0.1 10.0.0.2": false, "10.0.0.1:5353": false,
	} {
		if (Route{Targets: strings.Fields(targets)}).Reaches([]string{"10.0.0.1", "fd00::1"}) != want {
			t.Errorf("%q: want %t", targets, want)
		}
	}
}

func TestACycleOfImportsIsRefused(t *testing.T) {
	t.Parallel()
	_, _, err := mustParse(t, "import self\n").Expanded(func(string, bool) (string, bool) { return "# again\nimport self\n", true })
	if err == nil {
		t.Error("it was expanded")
	}
}

func TestOurLinesLeaveAnImportedFile(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{"log": "log", "clusterset {\n ttl 1\n}": "", "log\nclusterset\nerrors\n": "log\nerrors\n"} {
		got, err := DisabledImport("a.override", text, true)
		if got != want || err != nil {
			t.Errorf("%q became %q, %v", text, got, err)
		}
	}
}

func TestRepeatedZone(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"a:53 {\n}\nb dns://a. {\n}":     "a.",
		"a {\nbind x\n}\na {\nbind x\n}": "a.",
		"a {\nbind x\n}\na {\nbind y\n}": "",
		"a a:5353 tls://a {\n}":          "",
		"a {\nview v {\n}\n}\na {\n}":    "",
	} {
		if got := mustParse(t, text).RepeatedZone(); got != want {
			t.Errorf("%q: got %q", text, got)
		}
	}
}
