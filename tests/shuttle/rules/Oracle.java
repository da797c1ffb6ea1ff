import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.Scanner;
import java.util.regex.Pattern;

/** Reads lines of a regex and its texts, each as "." and base64. Prints a 1 for a match, else a 0. */
public class Oracle {
    static String text(String word) {
        return new String(Base64.getDecoder().decode(word.substring(1)), StandardCharsets.UTF_8);
    }

    public static void main(String[] arguments) {
        for (Scanner lines = new Scanner(System.in); lines.hasNextLine(); System.out.println()) {
            String[] words = lines.nextLine().split(" ");
            Pattern pattern = Pattern.compile(text(words[0]));
            for (int i = 1; i < words.length; i++) {
                System.out.print(pattern.matcher(text(words[i])).matches() ? 1 : 0);
            }
        }
    }
}
