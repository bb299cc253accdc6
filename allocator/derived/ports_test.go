package derived

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	"k8s.io/apimachinery/pkg/util/sets"
)

func TestOnlyPortsThatAServiceAcceptsAreKept(t *testing.T) {
	t.Parallel()
	ports, problem := servicePorts(&model.Import{Ports: []model.Port{
		{Protocol: "TCP", Number: 80},
		{Name: "again", Protocol: "TCP", Number: 80},
		{Name: "dns", Protocol: "UDP", Number: 80},
		{Name: "dns", Protocol: "TCP", Number: 53},
		{Name: "web", Protocol: "HTTP", Number: 81},
		{Name: "a_b", Protocol: "TCP", Number: 82},
	}})
	var names []string
	for _, port := range ports {
		names = append(names, port.name)
	}
	if !slices.Equal(names, []string{"unnamed-tcp-80", "dns"}) || problem == nil || !strings.Contains(problem.Error(), `"again"`) {
		t.Errorf("got %q and %v", names, problem)
	}
}

func TestACopyHasTheSlicesPortsInTheServicesOrder(t *testing.T) {
	t.Parallel()
	tcp := func(name string, number uint16) model.Port {
		return model.Port{Name: name, Protocol: "TCP", Number: number}
	}
	ports, _ := servicePorts(&model.Import{Ports: []model.Port{tcp("a", 1), tcp("b", 2), tcp("c", 3)}})
	var got []string
	for _, target := range indexPorts(ports).targets([]model.Port{tcp("c", 30), tcp("x", 9), tcp("a", 10), tcp("c", 31)}) {
		got = append(got, fmt.Sprint(*target.Name, "=", *target.Port))
	}
	if !slices.Equal(got, []string{"a=10", "c=30"}) {
		t.Errorf("got %q", got)
	}
}

func TestPortsPastTheLimitAreNamed(t *testing.T) {
	t.Parallel()
	imp := &model.Import{}
	for i := range maxPorts + 1 {
		imp.Ports = append(imp.Ports, model.Port{Name: fmt.Sprint("p", i), Protocol: "TCP", Number: uint16(1 + i)})
	}
	ports, problem := servicePorts(imp)
	if len(ports) != maxPorts || problem == nil || !strings.HasPrefix(problem.Error(), "port 1001 and those after it") {
		t.Errorf("got %d ports and %v", len(ports), problem)
	}
}

func TestANewServiceAndItsPortsFitIntoAnNftablesComment(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 58)
	for length := 1; length <= 63; length++ {
		imp := &model.Import{Key: model.Key{Namespace: strings.Repeat("n", length), Name: long}}
		for i, name := range []string{"http-" + long, "grpc-" + long, "0", "metrics", long[:20] + "-t1", ""} {
			imp.Ports = append(imp.Ports, model.Port{Name: name, Protocol: "TCP", Number: uint16(1 + i)})
		}
		const storedName = 62
		for _, name := range []int{len(marks.DerivedKey(imp.Key).Name), storedName} {
			ports, _ := servicePorts(imp)
			room := marks.MaxPortID - length - len("/:") - name
			shortenNames(ports, room)
			names := sets.New[string]()
			for _, p := range ports {
				isRenamed := p.name != p.Name && p.Name != ""
				mustStay := len(p.Name) <= room || (name != storedName && length <= 41)
				if len(p.name) > room || !model.IsLabel(p.name) || names.Has(p.name) || (isRenamed && mustStay) {
					t.Errorf("with a namespace of %d and a name of %d characters, %q became %q", length, name, p.Name, p.name)
				}
				names.Insert(p.name)
			}
		}
	}
}
