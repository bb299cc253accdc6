package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"
)

// completionTimeout keeps a shell from hanging on a cluster that does not answer.
const completionTimeout = 5 * time.Second

// addCompletions must be called after the root has its commands and its output.
// It chooses how to complete a command's argument by the word that stands for it in the command's usage.
func (s *session) addCompletions(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	for flag, complete := range map[string]cobra.CompletionFunc{
		"output":  completeFormats,
		"context": completeWith(func(context.Context) ([]string, error) { return contextsIn(s.kubeconfig) }),
		"hub-context": completeWith(func(context.Context) ([]string, error) {
			return contextsIn(cmp.Or(s.hubTarget.Kubeconfig, s.kubeconfig))
		}),
		"namespace":      completeWith(s.namespaceNames),
		"kubeconfig":     completeFiles,
		"hub-kubeconfig": completeFiles,
	} {
		// This fails only for a flag that does not exist.
		cobra.CheckErr(root.RegisterFlagCompletionFunc(flag, complete))
	}
	for _, cmd := range root.Commands() {
		switch {
		case strings.Contains(cmd.Use, "NAME"):
			cmd.ValidArgsFunction = firstArgument(completeWith(s.serviceNames))
		case strings.Contains(cmd.Use, "CLUSTER"):
			cmd.ValidArgsFunction = firstArgument(completeWith(s.memberIDs))
		case cmd.Name() == "help":
			// By itself, cobra exits with 0 for an unknown command here, and for an unknown shell below.
			cmd.RunE = printHelp
		case cmd.Name() == "completion":
			cmd.RunE = func(*cobra.Command, []string) error { return errors.New("name a shell: bash, zsh, fish or powershell") }
		case cmd.Flags().Lookup("file") != nil:
			cobra.CheckErr(cmd.MarkFlagFilename("file"))
		}
	}
}

// completeWith returns a completion that offers the names from read. It offers none, and shows no error, if they cannot be read.
func completeWith(read func(context.Context) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		names, _ := read(ctx)
		return startingWith(typed, names), cobra.ShellCompDirectiveNoFileComp
	}
}

func startingWith(typed string, names []string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		return !strings.HasPrefix(name, typed) || logs.Printable(name) != name
	})
}

func firstArgument(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}

func completeFiles(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveDefault
}

func completeFormats(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	formats := []string{string(output.JSON), string(output.YAML), string(output.JSONPath), string(output.Wide)}
	if lists(cmd) {
		formats = append(formats, string(output.Name))
	}
	formats = startingWith(typed, formats)
	if slices.Equal(formats, []string{string(output.JSONPath)}) {
		// The user types the template directly after the equals sign.
		return formats, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	return formats, cobra.ShellCompDirectiveNoFileComp
}

func contextsIn(kubeconfig string) ([]string, error) {
	file, err := loadConfig(kubeconfig, &clientcmd.ConfigOverrides{}).RawConfig()
	return slices.Collect(maps.Keys(file.Contexts)), err
}

func (s *session) namespaceNames(ctx context.Context) ([]string, error) {
	if err := s.connect(); err != nil {
		return nil, err
	}
	return namesIn(ctx, s.Cluster.Namespaces())
}

func (s *session) serviceNames(ctx context.Context) ([]string, error) {
	if err := s.connect(); err != nil {
		return nil, err
	}
	imports, importsErr := namesIn(ctx, s.Cluster.Imports.Collection().In(s.Cluster.Namespace))
	exports, exportsErr := namesIn(ctx, s.Cluster.Exports.Collection().In(s.Cluster.Namespace))
	return append(imports, exports...), errors.Join(importsErr, exportsErr)
}

func namesIn(ctx context.Context, collection kube.Collection) (names []string, err error) {
	objects, err := kube.List[metav1.Object](ctx, collection)
	for _, object := range objects {
		names = append(names, object.GetName())
	}
	return names, err
}

func (s *session) memberIDs(ctx context.Context) (ids []string, err error) {
	if err := s.connect(); err != nil {
		return nil, err
	}
	if err := s.findHub(ctx); err != nil {
		return nil, err
	}
	members := membersOptions{listFlags{selector: labels.Everything()}}
	list, err := members.read(ctx, s)
	for _, row := range list.Rows {
		ids = append(ids, row.Name)
	}
	return ids, err
}
