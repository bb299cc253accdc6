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

func completionCommand(out *output.Printer) *cobra.Command {
	return &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print the completion script for bash, zsh, fish or powershell",
		Long: "Print the script that completes kubectl-clusterset in bash, zsh, fish or powershell.\n\n" +
			"For kubectl's own completion to complete `kubectl clusterset`, put a link to this program\n" +
			"on the PATH under the name kubectl_complete-clusterset.",
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		RunE: func(cmd *cobra.Command, args []string) error {
			if !out.Format.IsText() {
				return errors.New("a completion script has no other format: leave out -o")
			}
			switch strings.Join(args, " ") {
			case "bash":
				return cmd.Root().GenBashCompletionV2(out.Out, true)
			case "zsh":
				return cmd.Root().GenZshCompletion(out.Out)
			case "fish":
				return cmd.Root().GenFishCompletion(out.Out, true)
			case "powershell":
				return cmd.Root().GenPowerShellCompletionWithDesc(out.Out)
			}
			return errors.New("wrong arguments: write `kubectl clusterset completion bash|zsh|fish|powershell`")
		},
	}
}

// addCompletions is called once the root has its commands. An argument is completed by the word that stands for it in the usage.
func (s *session) addCompletions(root *cobra.Command) {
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
		cobra.CheckErr(root.RegisterFlagCompletionFunc(flag, complete)) // only a mistyped name fails
	}
	for _, cmd := range root.Commands() {
		switch {
		case strings.Contains(cmd.Use, "NAME"):
			cmd.ValidArgsFunction = firstArgument(completeWith(s.serviceNames))
		case strings.Contains(cmd.Use, "CLUSTER"):
			cmd.ValidArgsFunction = firstArgument(completeWith(s.memberIDs))
		case strings.Contains(cmd.Use, "COMMAND"):
			cmd.ValidArgsFunction = firstArgument(completeCommands)
		case cmd.Flags().Lookup("file") != nil:
			cobra.CheckErr(cmd.MarkFlagFilename("file"))
		}
	}
}

// completeWith offers nothing if the names cannot be read.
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

func completeCommands(help *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	for _, cmd := range help.Root().Commands() {
		if cmd.IsAvailableCommand() {
			names = append(names, cmd.Name())
		}
	}
	return startingWith(typed, names), cobra.ShellCompDirectiveNoFileComp
}

func completeFormats(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	formats := []string{string(output.JSON), string(output.YAML), string(output.JSONPath), string(output.Wide)}
	if lists(cmd) {
		formats = append(formats, string(output.Name))
	}
	formats = startingWith(typed, formats)
	if slices.Equal(formats, []string{string(output.JSONPath)}) { // the template follows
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
