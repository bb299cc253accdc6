package imported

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

	before := MemoryOf(&stored.Import)
	sources := map[string]Export{}
	for _, remembered := range before.Exports {
		remembered.Stamp += 100 // The member has published the same export again.
		sources[remembered.Cluster] = remembered
	}
	before.Members = nil // This makes Next encode the memory, and not return the stored text.
	written := before.Next(sources, sources["east"].Service)
	if written != stored.Import.Annotations[marks.Exports] {
		t.Errorf("it is written as %s", written)
	}

	slice := ReadSlice(&stored.Slice)
	got := fmt.Sprintln(slice.Service, slice.Member, slice.ID, slice.Stamp, slice.Ports, slice.HasRightLabels)
	if got != "demo/web west.prod 0123456789abcdef0123 7 [web=8080/TCP] false\n" {
		t.Errorf("the slice reads as %s", got)
	}
}
