/*
 * A JMS client on OpenWire, written from the specification's description of a message.
 *
 *   JmsPeer URL receive QUEUE COUNT
 *   JmsPeer URL send QUEUE CERTIFICATE KEY DN
 *
 * Both speak in lines of "part type tag value", where the part is "header" or "body", the type is
 * Java's and the value is URL-encoded. A message ends with the line "end". "receive" checks each
 * signature that a message has, and names those after "end". "send" adds only "Signature".
 */
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.InputStreamReader;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyFactory;
import java.security.PrivateKey;
import java.security.Signature;
import java.security.cert.CertificateFactory;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.Base64;
import java.util.Collections;
import java.util.Enumeration;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;

public class JmsPeer {
    private static final List<String> SPEC_HEADERS = List.of("Command", "NEntries", "SenderDN");
    private static final List<String> STRONG_HEADERS = List.of(
        "Command", "Created", "Expires", "NEntries", "Proto_Major", "Proto_Minor", "Proto_Patch",
        "SenderDN", "Sequence", "Stream");

    private static Map<String, Object> body(MapMessage message) throws JMSException {
        Map<String, Object> fields = new TreeMap<>();
        for (Object tag : Collections.list((Enumeration<?>) message.getMapNames())) {
            fields.put((String) tag, message.getObject((String) tag));
        }
        return fields;
    }

    private static Map<String, Object> header(MapMessage message, List<String> tags)
            throws JMSException {
        Map<String, Object> fields = new TreeMap<>();
        for (String tag : tags) {
            if (message.propertyExists(tag)) {
                fields.put(tag, message.getObjectProperty(tag));
            }
        }
        return fields;
    }

    private static byte[] specBytes(MapMessage message) throws JMSException {
        Map<String, Object> fields = body(message);
        StringBuilder bytes = new StringBuilder();
        fields.putAll(header(message, SPEC_HEADERS));
        fields.forEach((tag, value) -> bytes.append(tag).append(value));
        return bytes.toString().getBytes(UTF_8);
    }

    private static String counted(Object value) {
        return value.toString().getBytes(UTF_8).length + ":" + value;
    }

    private static byte[] strongBytes(MapMessage message) throws JMSException {
        StringBuilder bytes = new StringBuilder("SEMsg2");
        header(message, STRONG_HEADERS).forEach(
            (tag, value) -> bytes.append("H" + counted(tag) + counted(value)));
        body(message).forEach((tag, value) -> bytes.append("B" + counted(tag) + counted(value)));
        return bytes.toString().getBytes(UTF_8);
    }

    /** Returns the tag after a space, or nothing if the message has no such signature. */
    private static String verify(MapMessage message, String tag, String algorithm, byte[] bytes)
            throws Exception {
        if (!message.propertyExists(tag)) {
            return "";
        }
        Signature signature = Signature.getInstance(algorithm);
        byte[] pem = message.getString("Certificate").getBytes(UTF_8);
        signature.initVerify(CertificateFactory.getInstance("X.509")
            .generateCertificate(new ByteArrayInputStream(pem)).getPublicKey());
        signature.update(bytes);
        if (!signature.verify(HexFormat.of().parseHex(message.getStringProperty(tag)))) {
            throw new SecurityException(tag + " does not verify");
        }
        return " " + tag;
    }

    private static void print(String part, Map<String, Object> fields) {
        fields.forEach((tag, value) -> System.out.println(String.join(
            " ", part, value.getClass().getSimpleName(), tag,
            URLEncoder.encode(value.toString(), UTF_8))));
    }

    private static void receive(MessageConsumer consumer, int count) throws Exception {
        for (int i = 0; i < count; i++) {
            MapMessage message = (MapMessage) consumer.receive(30000);
            print("header", header(message, STRONG_HEADERS));
            print("body", body(message));
            System.out.println("end"
                + verify(message, "Signature", "SHA1withRSA", specBytes(message))
                + verify(message, "Signature2", "SHA256withRSA", strongBytes(message)));
        }
    }

    private static PrivateKey readKey(String file) throws Exception {
        String base64 = Files.readString(Path.of(file)).replaceAll("-----.*-----", "");
        return KeyFactory.getInstance("RSA")
            .generatePrivate(new PKCS8EncodedKeySpec(Base64.getMimeDecoder().decode(base64)));
    }

    private static void setField(MapMessage message, String[] words) throws JMSException {
        String text = URLDecoder.decode(words[3], UTF_8);
        Object value = switch (words[1]) {
            case "Integer" -> Integer.valueOf(text);
            case "Long" -> Long.valueOf(text);
            default -> text;
        };
        if (words[0].equals("header")) {
            message.setObjectProperty(words[2], value);
        } else {
            message.setObject(words[2], value);
        }
    }

    private static void send(Session session, Queue queue, String certificate, String key,
                             String dn) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        MessageProducer producer = session.createProducer(queue);
        MapMessage message = session.createMapMessage();
        Signature signature = Signature.getInstance("SHA1withRSA");

        signature.initSign(readKey(key));
        for (String line; (line = input.readLine()) != null;) {
            if (!line.equals("end")) {
                setField(message, line.split(" ", 4));
                continue;
            }
            message.setStringProperty("SenderDN", dn);
            message.setString("Certificate", Files.readString(Path.of(certificate)));
            signature.update(specBytes(message));
            message.setStringProperty("Signature", HexFormat.of().formatHex(signature.sign()));
            producer.send(message);
            message = session.createMapMessage();
        }
    }

    public static void main(String[] arguments) throws Exception {
        Connection connection = new ActiveMQConnectionFactory(arguments[0]).createConnection();
        try {
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            Queue queue = session.createQueue(arguments[2]);
            connection.start();
            if (arguments[1].equals("receive")) {
                receive(session.createConsumer(queue), Integer.parseInt(arguments[3]));
            } else {
                send(session, queue, arguments[3], arguments[4], arguments[5]);
            }
        } finally {
            connection.close();
        }
    }
}
