// Package gather writes an archive for a bug report: the objects, Corefiles, logs and findings, and a Corefile that replays the answers.
//
// The archive has no Secret and no pod's spec, and other parties' annotations are blanked. Whatever cannot be read is listed in the
// archive and does not stop the rest. An existing file is never replaced.
package gather

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/diagnose"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/internal/source"
	"github.com/clusterset/clusterset/internal/source/manifest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

const (
	// Folder is where the archive unpacks.
	Folder      = "clusterset-gather/"
	maxLogBytes = 8 << 20
	logTimeout  = 20 * time.Second
)

// Archive is the files that have been collected. Missing lists what could not be read, with the reasons.
type Archive struct {
	files   map[string][]byte
	Path    string   `json:"path"`
	Missing []string `json:"missing"`
}

// Write collects an archive, and writes it to a new file.
func Write(ctx context.Context, s install.Target, path string) (*Archive, error) {
	a := &Archive{files: map[string][]byte{}, Path: path, Missing: []string{}}
	installs, err := s.FindInstalls(ctx)
	if err != nil {
		return nil, err
	}
	a.addObjects(ctx, s)
	for _, in := range installs {
		a.addInstall(ctx, s, in)
	}
	if installs.Serving() == nil {
		a.note("the plugin's Corefile and logs", errors.New("no Corefile with the plugin was found; --corefile names one"))
	}
	a.addController(ctx, s)
	findings, err := diagnose.Run(ctx, s)
	if a.note("diagnose", err) {
		a.files["diagnose.yaml"], err = output.AsYAML(map[string][]judge.Finding{"findings": findings})
		a.note("diagnose", err)
	}
	a.files["Corefile"] = []byte(replayCorefile(installs))
	a.files["missing.txt"] = []byte(strings.Join(a.Missing, "\n"))
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return a, a.write()
}

// note lists something as missing if reading it has failed. It returns true if err is nil.
func (a *Archive) note(what string, err error) bool {
	if err != nil {
		a.Missing = append(a.Missing, fmt.Sprintf("%s: %v", what, err))
	}
	return err == nil
}

func (a *Archive) addObjects(ctx context.Context, s install.Target) {
	collections := map[string]kube.Collection{
		"manifests/serviceimports": s.Cluster.Imports.Collection(),
		"manifests/endpointslices": s.Cluster.ImportedSlices(),
		"manifests/karmada-slices": source.KarmadaSlices(s.Cluster),
		"manifests/namespaces":     s.Cluster.Namespaces(),
		"objects/claims":           s.Cluster.IPAddresses(ledger.OurClaims),
		"objects/services":         s.Cluster.Core("services", marks.Derived),
		"objects/copies":           s.Cluster.Slices(marks.Copied),
		"objects/added-slices":     s.Cluster.Slices(marks.Added),
		"objects/servicecidrs":     s.Cluster.ServiceCIDRs(),
		"objects/leases":           s.Cluster.Leases(marks.Ours),
		"objects/allocator-state":  s.Cluster.Core("configmaps", marks.Ours).Named(marks.AllocatorState),
		"objects/export-events":    eventsOf(s, "kind=ServiceExport"),
		"objects/events":           eventsOf(s, "kind=ServiceImport"),
	}
	if s.Hub != nil {
		collections["hub/claims"], collections["hub/configmaps"] = s.Hub.IPAddresses(ledger.OurClaims), hub.Ledger(s.Hub)
	}
	exports, err := survey.TakeExports(ctx, s)
	if a.note("serviceexports", err) && exports.CRDServed {
		collections["objects/serviceexports"] = s.Cluster.Exports.Collection()
	}
	if err == nil && exports.HasRun {
		collections["objects/cluster-state"] = s.Cluster.Core("configmaps", "").In(exports.Namespace).Named(marks.ClusterState)
	}
	if err == nil && exports.OnHub != nil {
		collections["hub/exports"] = hub.Exports(exports.OnHub.Client)
		collections["hub/members"] = hub.Members(exports.OnHub.Client)
		collections["hub/drains"] = hub.DrainMarks(exports.OnHub.Client)
	}
	for _, name := range slices.Sorted(maps.Keys(collections)) {
		a.addCollection(ctx, name, collections[name])
	}
}

// eventsOf selects the Events by one field of the object that they are about.
func eventsOf(s install.Target, field string) kube.Collection {
	events := s.Cluster.Core("events", "")
	events.Fields = "involvedObject." + field
	return events
}

type object interface {
	metav1.Object
	runtime.Object
}

// addCollection adds a collection's objects as YAML. It starts a new file well before one is too large for the plugin to replay.
func (a *Archive) addCollection(ctx context.Context, name string, collection kube.Collection) {
	objects, err := kube.List[object](ctx, collection)
	if !a.note(name, err) {
		return
	}
	file := name + ".yaml"
	a.files[file] = nil
	for i, object := range objects {
		// The items of a built-in list come without their kind and API version.
		if kinds, _, err := scheme.Scheme.ObjectKinds(object); err == nil {
			object.GetObjectKind().SetGroupVersionKind(kinds[0])
		}
		object.SetManagedFields(nil)
		imp, isImport := object.(*kube.ServiceImport)
		if isImport && len(imp.Unreadable) > 0 {
			a.note(name, fmt.Errorf("%s has %s", kube.KeyOf(imp), imp.Unreadable[0]))
		}
		redact(object)
		if len(a.files[file]) > manifest.MaxBytes/2 {
			file = fmt.Sprintf("%s-from-%d.yaml", name, i)
		}
		text, err := output.AsYAML(object)
		if a.note(name, err) {
			a.files[file] = append(append(a.files[file], "---\n"...), text...)
		}
	}
}

// addInstall adds a Corefile and its pods' logs. It takes no pod's or Deployment's spec, since their environment may hold secrets.
func (a *Archive) addInstall(ctx context.Context, s install.Target, in *install.Install) {
	folder := fmt.Sprintf("installs/%s_%s/", in.ConfigMap.Namespace, in.ConfigMap.Name)
	if in.Loaded != nil {
		a.files[folder+"Corefile"] = []byte(in.Loaded.Redacted())
	} else {
		a.note(in.String(), in.Err)
	}
	pods, err := s.Pods(ctx, in)
	a.note("the pods of "+in.String(), err)
	a.addPods(ctx, s, folder, pods)
}

func (a *Archive) addController(ctx context.Context, s install.Target) {
	controllers, err := s.Controllers(ctx)
	a.note("the controller's Deployment", err)
	pods, err := s.Pods(ctx, &install.Install{Workloads: controllers})
	a.note("the controller's pods", err)
	a.addPods(ctx, s, "controller/", pods)
}

func (a *Archive) addPods(ctx context.Context, s install.Target, folder string, pods []*corev1.Pod) {
	for _, pod := range pods {
		status, err := output.AsYAML(pod.Status)
		if a.note("the status of pod "+pod.Name, err) {
			a.files[folder+pod.Name+".status.yaml"] = status
		}
		a.addCollection(ctx, folder+pod.Name+".events", eventsOf(s, "uid="+string(pod.UID)).In(pod.Namespace))
		a.addLog(ctx, s, pod, folder+pod.Name+".log", false)
		if slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool { return status.RestartCount > 0 }) {
			a.addLog(ctx, s, pod, folder+pod.Name+".previous.log", true)
		}
	}
}

func (a *Archive) addLog(ctx context.Context, s install.Target, pod *corev1.Pod, name string, previous bool) {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	options := &corev1.PodLogOptions{
		Container:  pod.Spec.Containers[0].Name,
		Previous:   previous,
		TailLines:  new(int64(20000)),
		LimitBytes: new(int64(maxLogBytes)),
	}
	text, err := s.Cluster.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
	if a.note(name, err) {
		a.files[name] = text
	}
}

// replayCorefile returns a Corefile that serves the archive's objects with the options that shape the cluster's answers.
func replayCorefile(installs install.All) string {
	settings := installs.Settings()
	lines := []string{"manifests manifests"}
	add := func(set bool, option string, value string) {
		if set {
			lines = append(lines, option+" "+value)
		}
	}
	add(settings.ClusterID != "", "cluster_id", settings.ClusterID)
	add(settings.ClusterNames, "cluster_names", "")
	add(settings.Filter.Prefer != "", "prefer", settings.Filter.Prefer)
	add(len(settings.Filter.Namespaces) > 0, "namespaces", strings.Join(settings.Filter.Namespaces, " "))
	add(settings.Filter.NamespaceLabels != nil, "namespace_labels", fmt.Sprint(settings.Filter.NamespaceLabels))
	add(settings.Filter.Labels != nil, "labels", fmt.Sprint(settings.Filter.Labels))
	const format = ".:1053 {\n    bind 127.0.0.1\n    clusterset %s {\n        %s\n    }\n}\n"
	return fmt.Sprintf(format, strings.Join(settings.Zones, " "), strings.Join(lines, "\n        "))
}

// write creates the file, and fails if that exists. It removes a file that it could not finish.
func (a *Archive) write() error {
	file, err := os.OpenFile(a.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	compressed := gzip.NewWriter(file)
	packed := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(a.files)) {
		if err == nil {
			err = packed.WriteHeader(&tar.Header{Name: Folder + name, Mode: 0o600, Size: int64(len(a.files[name])), ModTime: time.Now()})
		}
		if err == nil {
			_, err = packed.Write(a.files[name])
		}
	}
	err = errors.Join(err, packed.Close(), compressed.Close(), file.Close())
	if err != nil {
		return errors.Join(err, os.Remove(a.Path))
	}
	return nil
}
