package clusterstate

import (
	"testing"

	"github.com/clusterset/clusterset/internal/model/marks"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheLaterDrainsWinWhileTwoReleasesTakeTurnsAsLeader(t *testing.T) {
	t.Parallel()
	const earlier = `{"format":1,"drains":{"west":{"drained":true,"stamp":1}}}`
	const later = `{"format":1,"drains":{"north":{"drained":true,"stamp":2},"west":{"drained":true,"stamp":1}}}`
	const state = `{"format":1,"members":{}}`
	for name, test := range map[string]struct {
		onLease           map[string]string
		inConfigMap, want string
	}{
		"the first upgrade":               {map[string]string{marks.Handover: state, marks.DrainsHere: earlier}, "", earlier},
		"an old replica has led again":    {map[string]string{marks.Handover: state, marks.DrainsHere: earlier}, later, later},
		"a drain was made in a rollback":  {map[string]string{marks.Handover: state, marks.DrainsHere: later}, earlier, later},
		"an old follower has put it back": {map[string]string{marks.DrainsHere: earlier}, "", ""},
	} {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Annotations: test.onLease}}
		var configMap *corev1.ConfigMap
		if test.inConfigMap != "" {
			configMap = &corev1.ConfigMap{Data: map[string]string{DrainsKey: test.inConfigMap}}
		}
		if got := Data(lease, configMap)[DrainsKey]; got != test.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}
