import java.io.PrintWriter;
import org.apache.iceberg.rest.RESTCompatibilityKitCatalogTests;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;
import org.junit.platform.launcher.listeners.SummaryGeneratingListener;

/** Runs the named tests of the compatibility kit, with two features on that it has no option for. */
public class KitExtras {
  public static class Tests extends RESTCompatibilityKitCatalogTests {
    @Override
    protected boolean supportsNestedNamespaces() {
      return true;
    }

    @Override
    protected boolean supportsNamesWithSlashes() {
      return true;
    }
  }

  public static void main(String[] names) {
    for (String name : names) {
      var test = DiscoverySelectors.selectMethod(Tests.class, name);
      var listener = new SummaryGeneratingListener();
      LauncherFactory.create()
          .execute(LauncherDiscoveryRequestBuilder.request().selectors(test).build(), listener);
      listener.getSummary().printFailuresTo(new PrintWriter(System.out, true));
      if (listener.getSummary().getTestsSucceededCount() != 1) {
        System.exit(1);
      }
    }
    System.exit(0);
  }
}
