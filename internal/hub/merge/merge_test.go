package merge

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"
)

func tcp(name string, number int32) exported.Port {
	return exported.Port{Name: name, Protocol: "TCP", Number: number}
}

func ports(all ...exported.Port) exported.Service { return exported.Service{Ports: all} }

func reasons(result Result) string {
	var all []string
	for _, conflict := range result.Conflicts {
		all = append(all, strings.TrimSuffix(string(conflict.Reason), "Conflict"))
	}
	return strings.Join(all, " ")
}

func TestPorts(t *testing.T) {
	t.Parallel()
	udp := exported.Port{Name: "dns", Protocol: "UDP", Number: 80}
	for name, test := range map[string]struct {
		older, younger exported.Service
		// served is what the younger cluster's slices keep.
		union, served string
		conflicts     string
	}{
		"the same, in another order": {ports(tcp("a", 1), tcp("b", 2)), ports(tcp("b", 2), tcp("a", 1)), "[a=1/TCP b=2/TCP]", "[b=2/TCP a=1/TCP]", ""},
		"a union":                    {ports(tcp("a", 80)), ports(udp), "[a=80/TCP dns=80/UDP]", "[dns=80/UDP]", "Port"},
		"one name, two numbers":      {ports(tcp("http", 80)), ports(tcp("http", 8080)), "[http=80/TCP]", "[]", "Port"},
		"one number, two names":      {ports(tcp("http", 80)), ports(tcp("web", 80)), "[http=80/TCP]", "[http=80/TCP]", "Port"},
		"swapped names":              {ports(tcp("a", 1), tcp("b", 2)), ports(tcp("a", 2), tcp("b", 1)), "[a=1/TCP b=2/TCP]", "[b=2/TCP a=1/TCP]", "Port"},
		"an unnamed one loses":       {ports(tcp("http", 80)), ports(tcp("", 81)), "[http=80/TCP]", "[]", "Port"},
		"an unnamed one wins":        {ports(tcp("", 80)), ports(tcp("a", 81), tcp("b", 80)), "[80/TCP]", "[80/TCP]", "Port"},
		"none in the older":          {ports(), ports(tcp("", 80)), "[80/TCP]", "[80/TCP]", "Port"},
	} {
		younger := Export{Cluster: "a", Created: 2, Service: test.younger}
		result := Merge([]Export{younger, {Cluster: "b", Created: 1, Service: test.older}})
		served := result.RoutesTo(younger).Apply(test.younger.Ports)
		if fmt.Sprint(result.Service.Ports) != test.union || fmt.Sprint(served) != test.served || reasons(result) != test.conflicts {
			t.Errorf("%s: the union is %v, the younger serves %v, and the conflicts are %q", name, result.Service.Ports, served, reasons(result))
		}
	}
}

func TestEveryConflictIsReportedAtOnce(t *testing.T) {
	t.Parallel()
	four, six := model.IPv4, model.IPv6
	plain := exported.Service{Families: []model.Family{four, six}, AffinitySeconds: 10, TrafficDistribution: "PreferClose"}
	for want, other := range map[string]exported.Service{
		"": {Families: []model.Family{six, four}, AffinitySeconds: 10, TrafficDistribution: "PreferSameZone", InternalTrafficPolicy: "Cluster"},
		"SessionAffinity TrafficDistribution IPFamily": {},
		"Port Type SessionAffinityConfig InternalTrafficPolicy TrafficDistribution IPFamily Labels Annotations": {
			Ports:                 []exported.Port{tcp("a", 1)},
			Headless:              true,
			AffinitySeconds:       20,
			InternalTrafficPolicy: "Local",
			Labels:                map[string]string{"a": "b"},
			Annotations:           map[string]string{"a": ""},
		},
	} {
		result := Merge([]Export{{Cluster: "west", Service: other}, {Cluster: "east", Service: plain}})
		if reasons(result) != want {
			t.Errorf("got %q, want %q", reasons(result), want)
		}
		for _, conflict := range result.Conflicts {
			const why = "east wins, as their exports are as old and its cluster ID is lower."
			isUnion := strings.HasPrefix(conflict.Message, "ports") || strings.Contains(conflict.Message, "the import has their union")
			if !isUnion && !strings.HasSuffix(conflict.Message, why) {
				t.Errorf("got the message %q", conflict.Message)
			}
		}
	}
}

func TestAPortConflictNamesTheClustersThatClash(t *testing.T) {
	t.Parallel()
	for want, youngest := range map[string]exported.Port{
		"b has http=80/TCP and c has http=8080/TCP; b wins, as its export is older. c gets traffic only": tcp("http", 8080),
		"b has http=80/TCP and c has web=80/TCP; b wins, as its export is older.":                        tcp("web", 80),
		"a has metrics=9090/TCP and c has 81/TCP; a wins, as its export is older.":                       tcp("", 81),
		"a has [metrics=9090/TCP] and b has [http=80/TCP]; none clash, so the import has":                tcp("http", 80),
	} {
		conflicts := Merge([]Export{
			{Cluster: "a", Created: 1, Service: ports(tcp("metrics", 9090))},
			{Cluster: "b", Created: 2, Service: ports(tcp("http", 80))},
			{Cluster: "c", Created: 3, Service: ports(youngest)},
		}).Conflicts
		if len(conflicts) != 1 || !strings.HasPrefix(conflicts[0].Message, "ports: "+want) {
			t.Errorf("got %q, want %q", conflicts, want)
		}
	}
}

func randomExports(random *rand.Rand) (exports []Export) {
	for i := range 1 + random.IntN(4) {
		service := exported.Service{Headless: random.IntN(4) == 0, AffinitySeconds: random.Int32N(2)}
		numbers := random.Perm(4)
		for n, name := range random.Perm(3)[:random.IntN(4)] {
			service.Ports = append(service.Ports, tcp(fmt.Sprint("p", name), int32(80+numbers[n])))
		}
		if len(service.Ports) == 1 && random.IntN(2) == 0 {
			service.Ports[0].Name = ""
		}
		exports = append(exports, Export{Cluster: fmt.Sprint("c", i), Created: random.Int64N(3), Service: service})
	}
	return exports
}

func TestPropertiesOfAnyMerge(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		exports := randomExports(random)
		result := Merge(exports)
		broken := func(property string) { t.Fatalf("%s:\n%+v\n%+v", property, exports, result) }
		oldest := slices.MinFunc(exports, func(a, b Export) int { return int(a.Created - b.Created) }).Service

		random.Shuffle(len(exports), func(i, j int) { exports[i], exports[j] = exports[j], exports[i] })
		if !reflect.DeepEqual(Merge(exports), result) {
			broken("the order of the exports matters")
		}
		union := result.Service.Ports
		if result.Service.Headless != oldest.Headless || !slices.Equal(union[:len(oldest.Ports)], oldest.Ports) {
			broken("the oldest export has lost something")
		}
		unnamed := slices.ContainsFunc(union, func(port exported.Port) bool { return port.Name == "" })
		if result.Service.Validate() != nil || (unnamed && len(union) > 1) {
			broken("no Service could have the ports")
		}
		for _, export := range exports {
			for _, own := range export.Service.Ports {
				served := result.RoutesTo(export).Apply([]exported.Port{own})
				imported := slices.ContainsFunc(union, func(port exported.Port) bool { return port.Number == own.Number })
				if (len(served) == 1) != imported || (imported && !slices.Contains(union, served[0])) {
					broken("traffic goes to a cluster that lacks the port, or not to one that has it")
				}
			}
			if len(result.Conflicts) == 0 && asSet(export.Service.Ports) != asSet(union) {
				broken("a difference is not reported")
			}
		}
	}
}

func TestAPercentageIsThatShareOfTheWhole(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{
		"5%,":       "a=5,b=95",
		"50 %,,":    "a=50,b=25,c=25",
		"5%,95%":    "a=5,b=95",
		"0.5%,":     "a=5,b=995",
		"10%,200,0": "a=10,b=90,c=0",
		"100%,":     "a=100,b=0",
		"0%,":       "a=0,b=100",
		"5,":        "a=5,b=100",
	} {
		var exports []Export
		for n, text := range strings.Split(given, ",") {
			export := Export{Cluster: string(rune('a' + n))}
			if weight, permille, err := model.ParseExportWeight(text); err == nil {
				export.Weight, export.Permille = &weight, permille
			}
			exports = append(exports, export)
		}
		if got := weightsOf(exports).String(); got != want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
}

func TestTheOldestExportThatIsNotDrainedSteers(t *testing.T) {
	t.Parallel()
	for drained, want := range map[string]struct{ annotations, conflict string }{
		"":                {"map[clusterset.local/min-ready:2 clusterset.local/prefer:cluster=west team:db]", "west wins"},
		"west":            {"map[clusterset.local/prefer:cluster=east team:db]", "east wins"},
		"west north":      {"map[clusterset.local/prefer:cluster=east team:db]", ""},
		"west east north": {"map[clusterset.local/min-ready:2 clusterset.local/prefer:cluster=west team:db]", "west wins"},
	} {
		var exports []Export
		for age, cluster := range []string{"west", "east", "north"} {
			service := exported.Service{Annotations: map[string]string{"team": "db", marks.Prefer: "cluster=" + cluster}}
			exports = append(exports, Export{Cluster: cluster, Created: int64(age), Service: service, Drained: strings.Contains(drained, cluster)})
		}
		exports[0].Service.Annotations[marks.MinReady] = "2"
		result := Merge(exports)
		conflictIsRight := (len(result.Conflicts) == 0) == (want.conflict == "") && strings.Contains(fmt.Sprint(result.Conflicts), want.conflict)
		if fmt.Sprint(result.Service.Annotations) != want.annotations || !conflictIsRight {
			t.Errorf("with %q drained, got %v and %v", drained, result.Service.Annotations, result.Conflicts)
		}
	}
}
