package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/test/bed"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/diff"
	"sigs.k8s.io/mcs-api/config/crd"
	"sigs.k8s.io/yaml"
)

func documentsOf(t *testing.T, text string) (objects []*unstructured.Unstructured) {
	t.Helper()
	for document := range strings.SplitSeq(text, "\n---\n") {
		object := &unstructured.Unstructured{}
		bed.Must(t, yaml.Unmarshal([]byte(document+"\n"), &object.Object))
		if object.GetKind() != "" {
			objects = append(objects, object)
		}
	}
	return objects
}

// expectNoDrift checks that the server has kept every field of some objects, and has added none to those that Argo CD compares whole.
func expectNoDrift(t *testing.T, cluster *bed.Cluster, rendered string) {
	t.Helper()
	dynamic, err := cluster.Dynamic()
	bed.Must(t, err)
	for _, wanted := range documentsOf(t, rendered) {
		resource, _ := meta.UnsafeGuessKindToResource(wanted.GroupVersionKind())
		live, err := dynamic.Resource(resource).Namespace(wanted.GetNamespace()).Get(t.Context(), wanted.GetName(), metav1.GetOptions{})
		bed.Must(t, err)
		text, err := live.MarshalJSON()
		bed.Must(t, err)
		// Decoding both objects the same way gives their numbers the same types.
		live = documentsOf(t, string(text))[0]
		same := equality.Semantic.DeepDerivative(wanted.Object, live.Object)
		if strings.Contains(wanted.GetKind(), "AdmissionPolicy") || strings.Contains(wanted.GetKind(), "Role") {
			delete(live.Object, "status")
			live.Object["metadata"] = wanted.Object["metadata"]
			same = same && reflect.DeepEqual(wanted.Object, live.Object)
		}
		if !same {
			t.Errorf("the %s %s drifts: %s", wanted.GetKind(), wanted.GetName(), diff.Diff(wanted.Object, live.Object))
		}
	}
}

// applyChart installs the chart as a tool that syncs from Git would, and returns what it has applied.
func applyChart(t *testing.T, cluster *bed.Cluster, args ...string) string {
	t.Helper()
	args = append([]string{"template", "clusterset", bed.Repo("deploy", "chart"), "--namespace", bed.ChartNamespace, "--skip-tests"}, args...)
	rendered := bed.Run(t, bed.Helm(t, args...))
	cluster.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: clusterset}}\n" + rendered)
	cluster.Kubectl("wait", "--for=condition=Established", "crds", "--all")
	return rendered
}

func TestTheChartTakesWhatOperatorsExpect(t *testing.T) {
	t.Parallel()
	digest := "sha256:" + strings.Repeat("0", 64)
	values := bed.WriteFile(t, filepath.Join(t.TempDir(), "values.yaml"), `
controller: {enabled: true, acceptFrom: [east, 7]}
crds: {install: true}
image: {digest: "`+digest+`"}
service: {type: LoadBalancer, annotations: {internal: "true"}}
podLabels: {team: dns, app.kubernetes.io/name: other}
extraEnv: [{name: HTTPS_PROXY, value: "http://proxy"}]
extraVolumes: [{name: roots, configMap: {name: roots}}]
extraVolumeMounts: [{name: roots, mountPath: /etc/ssl/certs}]
serviceAccount: {annotations: {role: dns}}
`)
	rendered := bed.Run(t, bed.Helm(t, "template", "clusterset", bed.Repo("deploy", "chart"), "-f", values))
	var found []string
	for _, object := range documentsOf(t, rendered) {
		switch object.GetKind() {
		case "Deployment":
			var deployment appsv1.Deployment
			bed.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment))
			pod := deployment.Spec.Template
			container := pod.Spec.Containers[0]
			found = append(
				found,
				fmt.Sprintln(pod.Labels["app.kubernetes.io/name"], pod.Labels["team"], strings.HasSuffix(container.Image, "@"+digest),
					container.Env[len(container.Env)-1].Name, container.VolumeMounts[len(container.VolumeMounts)-1].MountPath,
					pod.Spec.Volumes[len(pod.Spec.Volumes)-1].Name, slices.Contains(container.Args, "--accept-from=east,7")),
			)
		case "Service":
			var service corev1.Service
			bed.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &service))
			found = append(
				found,
				fmt.Sprintln(service.Name, service.Spec.Type, service.Annotations, service.Spec.Ports[len(service.Spec.Ports)-1].Name),
			)
		case "ServiceAccount":
			found = append(found, fmt.Sprintln(object.GetName(), object.GetAnnotations()))
		case "CustomResourceDefinition":
			found = append(found, fmt.Sprintln(object.GetName(), object.GetAnnotations()["helm.sh/resource-policy"]))
		}
	}
	slices.Sort(found)
	bed.Must(t, bed.Equal("the objects", strings.Join(found, ""), `clusterset LoadBalancer map[internal:true] dns-tcp
clusterset dns true HTTPS_PROXY /etc/ssl/certs roots false
clusterset map[role:dns]
clusterset-controller dns true HTTPS_PROXY /etc/ssl/certs roots true
clusterset-controller map[role:dns]
clusterset-metrics  map[] metrics
serviceexports.multicluster.x-k8s.io keep
serviceimports.multicluster.x-k8s.io keep
`))
	for name, want := range map[string][]byte{"serviceexports": crd.ServiceExportCRD, "serviceimports": crd.ServiceImportCRD} {
		copied, err := os.ReadFile(bed.Repo("deploy", "chart", "files", "crds", "multicluster.x-k8s.io_"+name+".yaml"))
		bed.Must(t, errors.Join(err, bed.Equal("the CRD for "+name+" is as `make manifests` copies it", bytes.Equal(copied, want), true)))
	}
}
