package imports

import (
	"fmt"
	"os"
	"testing"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/yaml"
)

func TestVersion1(t *testing.T) {
	t.Parallel()
	var stored struct {
		Import kube.ServiceImport
		Slice  discoveryv1.EndpointSlice
	}
	content, err := os.ReadFile("testdata/v1.yaml")
	if err == nil {
		err = yaml.Unmarshal(content, &stored)
	}
	if err != nil {
		t.Fatal(err)
	}

	before := memoryOf(&stored.Import)
	sources := map[string]stampedExport{}
	for _, remembered := range before.sources {
		remembered.stamp += 100 // said again, unchanged
		sources[remembered.Cluster] = remembered
	}
	before.Members = nil // or it would not be written anew
	written := before.next(sources, sources["east"].Service)
	if written != stored.Import.Annotations[marks.Exports] {
		t.Errorf("it is written as %s", written)
	}

	slice := readSlice(&stored.Slice)
	got := fmt.Sprintln(slice.service, slice.member, slice.id, slice.stamp, slice.ownPorts, slice.labelsRight)
	if got != "demo/web west.prod 0123456789abcdef0123 7 [web=8080/TCP] false\n" {
		t.Errorf("the slice reads as %s", got)
	}
}

func TestAnImportWithoutAStatusIsFoundByItsMembers(t *testing.T) {
	t.Parallel()
	imp := &kube.ServiceImport{}
	imp.Annotations = map[string]string{marks.Exports: memory{Format: memoryFormat, Members: []rememberedMember{{ID: "east"}}}.String()}
	got := importsByMember.Values(imp)
	if len(got) != 1 || got[0] != "east" {
		t.Errorf("got %q", got)
	}
}
