package imported

import (
	"fmt"
	"testing"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
)

func TestASliceWithFailingEndpointsIsStillACopyOfItsExport(t *testing.T) {
	t.Parallel()
	content := &exported.Slice{}
	for i := range 20 {
		content.Endpoints = append(
			content.Endpoints,
			exported.Endpoint{Addresses: []string{fmt.Sprint("10.0.0.", 1+i)}, Ready: true, Serving: true},
		)
	}
	content.Endpoints[0].Serving = false
	content.Endpoints[1].Addresses = content.Endpoints[2].Addresses
	onHub := hub.NewSlice("west", model.Key{Namespace: "shop", Name: "db"}, "a", content)
	for _, unready := range []bool{false, true} {
		for _, stage := range []kube.Stage{kube.Routed, kube.Terminating, kube.NotServing} {
			failing := Failing{Addrs: Checkable(content), Unready: unready}
			object := SliceFor(onHub, &merge.Routes{}, "", 5432)
			failing.Apply(object)
			kube.Showing{Stage: stage}.Apply(object)
			read := ReadSlice(object)
			ready := map[bool]int{false: 20, true: 3}[unready]
			if !read.IsCopyOf(onHub) || !read.Failing.Equal(failing) || len(read.Checked) != 17 || read.Ready != ready {
				t.Errorf("unready %t, at stage %d: got %+v", unready, stage, read)
			}
		}
	}
}
