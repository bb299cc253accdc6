package membership

import (
	"context"

	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// property returns a ClusterProperty with our label, by which `leave` knows that `join` has made it.
func property(apiVersion, name, value string) *unstructured.Unstructured {
	object := plan.Object(apiVersion, "ClusterProperty", "", name)
	object.SetLabels(marks.Labels())
	object.Object["spec"] = map[string]any{"value": value}
	return object
}

// planProperties creates the two ClusterProperty objects of KEP-2149, if their CRD exists. It leaves existing ones alone, since the KEP
// allows neither to change.
func (j *Join) planProperties(ctx context.Context, planned *plan.Objects, hubUID types.UID) error {
	version, err := j.Cluster.PropertyVersion(ctx)
	if version == "" || err != nil {
		return err
	}
	planned.Create(ctx, property(version, kube.IDProperty, j.ID))
	planned.Create(ctx, property(version, kube.ClustersetProperty, j.Hub.Namespace+"."+string(hubUID)))
	return nil
}

// planProperties deletes the ClusterProperty objects that `join` has made. The ID stays for as long as an install may read it.
func (l *Leave) planProperties(ctx context.Context) ([]plan.Change, error) {
	version, err := l.Cluster.PropertyVersion(ctx)
	if version == "" || err != nil {
		return nil, err
	}
	planned := plan.Objects{Client: l.Cluster}
	planned.DeleteOurs(ctx, property(version, kube.ClustersetProperty, ""))
	if !l.installed && l.controller.Leader == "" {
		planned.DeleteOurs(ctx, property(version, kube.IDProperty, ""))
	}
	return planned.Changes, planned.Err
}
