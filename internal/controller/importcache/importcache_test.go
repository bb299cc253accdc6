package importcache

import (
	"testing"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"
)

func TestAnImportWithoutAStatusIsFoundByItsMembers(t *testing.T) {
	t.Parallel()
	imp := &kube.ServiceImport{}
	imp.Annotations = map[string]string{marks.Exports: `{"format":1,"members":[{"id":"east"}]}`}
	got := MembersOf(imp)
	if len(got) != 1 || got[0] != "east" {
		t.Errorf("got %q", got)
	}
}
